#include "process/commands.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/control.h"
#include "budget/wakeup.h"
#include "common/background_lock.h"
#include "common/config.h"
#include "log/state_file.h"
#include "reclaim/limit.h"
#include "reclaim/on_command.h"
#include "sleep/sleep.h"
#include "sleep/wake.h"

#define NOTE_OBSTACLE(...)                                                     \
	snprintf(reply.obstacle, sizeof(reply.obstacle), __VA_ARGS__)

_Static_assert(STAY_REASON_COUNT <= CONTROL_REASON_LIMIT, "a reply has room");

static _Atomic enum stage {
	STAGE_NONE,
	STAGE_WAKING, /* The waking thread owns the request and the reply. */
	STAGE_DONE,
} stage;
static struct control_request request;
static struct control_reply reply;

static void
serve_sleep(void)
{
	struct sleep_report report;
	sleep_now(&(struct sleep_order){.trigger = SLEEP_FOR_COMMAND}, &report);
	reply.released_bytes = report.released_bytes;
	reply.moved_bytes = report.moved_bytes;
	reply.duration_ms = report.duration_ms;
	memcpy(reply.staying_bytes, report.staying_bytes,
	       sizeof(report.staying_bytes));
	NOTE_OBSTACLE("%s", report.obstacle);
}

static bool
is_wake_wanted(void)
{
	return !background_is_stopped() && control_is_awaited(state_mapping());
}

static void *
run_wake(void *unused)
{
	(void)unused;
	pthread_setname_np(pthread_self(), "vrampool-wake");
	struct wake_report report;
	wake_now(request.wait_ms, is_wake_wanted, &report);
	reply.moved_bytes = report.moved_bytes;
	reply.duration_ms = report.duration_ms;
	reply.slept_ms = report.slept_ms;
	reply.waited_ms = report.waited_ms;
	NOTE_OBSTACLE("%s", report.obstacle);
	stage = STAGE_DONE;
	wakeup_all();
	return NULL;
}

/* A wake may wait for room, and neighbours must be answered meanwhile. */
static void
serve_wake(void)
{
	if (settings.sleep_mode == SLEEP_OFF)
		NOTE_OBSTACLE("the job was started without POOL_SLEEP");
	if (!reply.was_asleep)
		return;
	stage = STAGE_WAKING;
	int error = thread_spawn(run_wake);
	if (!error)
		return;
	NOTE_OBSTACLE("the job cannot start a thread (%s)", strerror(error));
	stage = STAGE_DONE;
}

static void
serve(void)
{
	stage = STAGE_DONE;
	reply = (struct control_reply){.was_asleep = sleep_has_begun()};
	if (!driver_is_loaded())
		NOTE_OBSTACLE("the job reaches the driver past vrampool");
	else if (request.verb == CONTROL_RELEASE)
		on_command_release(&reply);
	else if (request.verb == CONTROL_LIMIT)
		limit_on_command(request.limit, &reply);
	else if (request.verb == CONTROL_SLEEP)
		serve_sleep();
	else if (request.verb == CONTROL_WAKE)
		serve_wake();
	else
		NOTE_OBSTACLE("its vrampool " VRAMPOOL_VERSION
			      " does not know this request");
}

void
commands_serve(void (*publish)(void))
{
	struct state_file *file = state_mapping();
	if (!file || (stage == STAGE_NONE && file->request.serial == 0) ||
	    !background_begin())
		return;
	if (stage == STAGE_NONE && control_take(file, &request))
		serve();
	if (stage == STAGE_DONE) {
		publish();
		reply.is_asleep = sleep_has_begun();
		DEVICE_FOR_EACH (device)
			reply.sleeping_bytes += device->budget.sleeping_bytes;
		control_write_reply(file, request.serial, &reply);
		stage = STAGE_NONE;
	}
	background_end();
}

bool
commands_owe_reply(void)
{
	return stage != STAGE_NONE;
}

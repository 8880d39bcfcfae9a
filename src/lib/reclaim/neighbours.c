#include "reclaim/neighbours.h"

#include <string.h>

#include "base/clock.h"
#include "base/state_folder.h"
#include "base/units.h"
#include "budget/wakeup.h"
#include "device/mempools.h"
#include "driver/capture.h"
#include "log/log.h"
#include "process/lifecycle.h"

#define ASK_LIMIT_MS 3000
#define ASK_POLL_US 2000

/*
 * A job that needs most of the card causes the pressure itself, and would take
 * back at every step what it had just given. So while it is busy it waits a
 * little, and each release under the same pressure makes the next wait longer.
 */
#define PRESSURE_FIRST_PAUSE_MS 2000
#define PRESSURE_LONGEST_PAUSE_MS 120000
#define PRESSURE_CHANGE_BYTES (64 * MIB)

void
company_join(struct device *device)
{
	static char folder[PATH_MAX];
	const char *group = settings.group;
	int error = 0;
	if (!*folder || *group) {
		error = state_folder_open(settings.state_dir, folder);
		if (error)
			*folder = '\0';
		else if (!device_first())
			wakeup_open(folder);
	}

	if (!*device->uuid && *group)
		config_refuse(
			"POOL_GROUP_LIMIT cannot be held: device %d has no UUID",
			device->ordinal);
	if (!error && *device->uuid)
		error = group_join(
			folder, device->uuid, group,
			options_group_limit_bytes(&settings, device->ordinal,
						  device->budget.total_bytes),
			&device->budget.neighbours);
	if (error && *group)
		config_refuse(
			"POOL_GROUP_LIMIT cannot be held: no ledger can be kept in POOL_STATE_DIR=\"%s\" (%s)",
			settings.state_dir, strerror(error));
}

bool
company_ask(struct device *device, bool (*retry)(void *argument),
	    void *argument)
{
	struct neighbours *neighbours = device->budget.neighbours;
	uint64_t request = neighbours ? requests_ask(neighbours) : 0;
	if (request == 0)
		return false;

	uint64_t deadline_ms = clock_now_ms() + ASK_LIMIT_MS;
	for (;;) {
		wakeup_all();
		clock_sleep_us(ASK_POLL_US);
		bool have_answered =
			requests_have_answered(neighbours, request);
		if (retry(argument))
			return true;
		if (have_answered)
			return false;
		if (clock_now_ms() >= deadline_ms) {
			requests_give_up(neighbours, request);
			return false;
		}
	}
}

static bool
give_back(struct device *device, const char *trigger)
{
	if (!capture_exclude())
		return false;
	struct device_snapshot before;
	struct device_snapshot after;
	device_snapshot(device, false, &before);
	mempool_trim_idle(device);
	bool has_given = pool_trim(
		device->pool, &(struct pool_trim){true, true, false,
						  &background_interruptions});
	capture_allow();
	if (has_given) {
		device_snapshot(device, false, &after);
		log_defrag(&before, &after, trigger);
	}
	return has_given;
}

static void
relieve_pressure(struct device *device, uint64_t now_ms)
{
	struct budget *budget = &device->budget;
	struct pressure *pressure = &device->pressure;
	CUcontext context = pool_context(device->pool);
	uint64_t free_bytes;
	uint64_t usable_bytes;
	pool_read_free(device->pool, &free_bytes, &usable_bytes);
	/* A pool with nothing to give need not ask the driver. */
	if (!context || usable_bytes == 0 || capture_is_under_way() ||
	    context_card_free(context, &free_bytes) != CUDA_SUCCESS) {
		pool_set_under_pressure(device->pool, false);
		return;
	}

	bool is_under_pressure =
		free_bytes <
		options_amount_bytes(&settings.pressure, budget->total_bytes);
	uint64_t other_bytes = sub_saturating(
		budget->total_bytes, free_bytes + budget->charged_bytes);
	bool have_others_grown =
		other_bytes > pressure->other_bytes + PRESSURE_CHANGE_BYTES;
	if (have_others_grown ||
	    now_ms > pressure->resume_ms + PRESSURE_LONGEST_PAUSE_MS)
		*pressure = (struct pressure){.other_bytes = other_bytes};
	pressure->other_bytes = min_u64(pressure->other_bytes, other_bytes);
	if (is_under_pressure && pressure->resume_ms == 0)
		pressure->resume_ms =
			now_ms +
			(have_others_grown ? 0 : PRESSURE_FIRST_PAUSE_MS);

	bool is_quiet = pool_activity(device->pool) == device->seen_activity;
	bool acts =
		is_under_pressure && (now_ms >= pressure->resume_ms ||
				      (is_quiet && pressure->pause_ms == 0));
	pool_set_under_pressure(device->pool, acts);
	if (acts && give_back(device, "pressure")) {
		pressure->pause_ms = min_u64(max_u64(4 * pressure->pause_ms,
						     PRESSURE_FIRST_PAUSE_MS),
					     PRESSURE_LONGEST_PAUSE_MS);
		pressure->resume_ms = now_ms + pressure->pause_ms;
	}
}

void
company_serve(struct device *device, uint64_t now_ms,
	      void (*reclaim)(struct device *device))
{
	if (!driver_is_loaded())
		return;
	struct neighbours *neighbours = device->budget.neighbours;
	uint64_t request = neighbours ? requests_open_request(neighbours) : 0;
	if (request) {
		if (reclaim)
			reclaim(device);
		give_back(device, "neighbour");
		requests_answer(neighbours, request);
	}
	relieve_pressure(device, now_ms);
}

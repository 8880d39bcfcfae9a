#include "base/control.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/parse.h"

#define PART_COUNT (sizeof(struct control_reply) / STATE_REPLY_PART_BYTES)

_Static_assert(sizeof(struct control_reply) % STATE_REPLY_PART_BYTES == 0 &&
		       PART_COUNT <= STATE_DEVICE_LIMIT,
	       "a reply is cut into whole parts, one for each device's place");

uint64_t
control_pid_scope(void)
{
	char boot[9] = "";
	struct stat status;
	int descriptor =
		open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	bool is_known = descriptor >= 0 &&
			read(descriptor, boot, sizeof(boot) - 1) > 0 &&
			stat("/proc/self/ns/pid", &status) == 0;
	if (descriptor >= 0)
		close(descriptor);
	return is_known ? (uint64_t)strtoull(boot, NULL, 16) << 32 ^
				  status.st_ino
			: CONTROL_SCOPE_UNKNOWN;
}

bool
control_shares_pids(const struct state_file *file)
{
	uint64_t scope = control_pid_scope();
	if (file->pid_scope > CONTROL_SCOPE_UNKNOWN &&
	    scope > CONTROL_SCOPE_UNKNOWN)
		return file->pid_scope == scope;
	char host[sizeof(file->host)] = "";
	gethostname(host, sizeof(host) - 1);
	return strncmp(file->host, host, sizeof(host)) == 0;
}

bool
control_parse_limit(const char *text, struct limits *limits)
{
	int index;
	if (parse_word(text, (const char *[]){CONTROL_OWN_LIMIT, NULL},
		       &index)) {
		limits->every_bytes = limits->pair_count = 0;
		return true;
	}
	char copy[STATE_LIMIT_TEXT_BYTES];
	if (!parse_trim(text, copy, sizeof(copy)) ||
	    !options_parse_limits(copy, limits))
		return false;
	for (size_t i = 0; i < limits->pair_count; i++)
		if (limits->pairs[i].device >= STATE_DEVICE_LIMIT)
			return false;
	return true;
}

/* A time namespace has a monotonic clock of its own, but not this one. */
uint64_t
control_new_lease(void)
{
	return clock_read_us(CLOCK_REALTIME) / 1000 + CONTROL_LEASE_MS;
}

/* An end that is too far off is damaged, or the clock has been set back. */
bool
control_lease_runs(uint64_t end_unix_ms)
{
	return control_new_lease() - end_unix_ms < CONTROL_LEASE_MS;
}

bool
control_take(struct state_file *file, struct control_request *request)
{
	struct state_request *posted = &file->request;
	uint64_t serial = posted->serial;
	if (serial == 0 || !control_lease_runs(posted->end_unix_ms))
		return false;
	request->serial = serial;
	request->verb = posted->verb;
	request->wait_ms = posted->wait_ms;
	memcpy(request->limit, posted->limit, sizeof(request->limit));
	request->limit[sizeof(request->limit) - 1] = '\0';
	if (request->wait_ms > CONTROL_MOST_WAIT_MS)
		request->wait_ms = CONTROL_MOST_WAIT_MS;
	return atomic_compare_exchange_strong(&posted->serial, &serial, 0);
}

/* A serial that has come since is another command's, and so is the lease. */
bool
control_is_awaited(const struct state_file *file)
{
	return control_lease_runs(file->request.end_unix_ms) &&
	       file->request.serial == 0;
}

void
control_write_reply(struct state_file *file, uint64_t serial,
		    const struct control_reply *reply)
{
	file->reply_serial = 0;
	__sync_synchronize();
	for (size_t i = 0; i < PART_COUNT; i++)
		memcpy(file->devices[i].reply_part,
		       (const char *)reply + i * STATE_REPLY_PART_BYTES,
		       STATE_REPLY_PART_BYTES);
	file->reply_serial = serial;
}

/* The lease comes last, so that it cannot revive a killed command's request. */
void
control_post(struct state_file *file, const struct control_request *request)
{
	struct state_request *posted = &file->request;
	posted->end_unix_ms = 0;
	posted->serial = 0;
	__sync_synchronize();
	posted->verb = request->verb;
	posted->wait_ms = request->wait_ms;
	memcpy(posted->limit, request->limit, sizeof(posted->limit));
	posted->serial = request->serial;
	posted->end_unix_ms = control_new_lease();
}

bool
control_withdraw(struct state_file *file, uint64_t serial)
{
	return atomic_compare_exchange_strong(&file->request.serial, &serial,
					      0);
}

bool
control_read_reply(const struct state_file *file, uint64_t serial,
		   struct control_reply *reply)
{
	if (file->reply_serial != serial)
		return false;
	for (size_t i = 0; i < PART_COUNT; i++)
		memcpy((char *)reply + i * STATE_REPLY_PART_BYTES,
		       file->devices[i].reply_part, STATE_REPLY_PART_BYTES);
	reply->obstacle[sizeof(reply->obstacle) - 1] = '\0';
	reply->remark[sizeof(reply->remark) - 1] = '\0';
	__sync_synchronize();
	return file->reply_serial == serial;
}

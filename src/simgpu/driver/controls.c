/* controls.c: what tests and benchmarks may ask, and the line left at exit. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "costs.h"
#include "device.h"
#include "ledger.h"
#include "memory.h"
#include "settings.h"
#include "stream.h"

CUresult
simgpu_set_pace(CUstream stream, enum simgpu_pace pace)
{
	if (!driver_is_ready())
		return CUDA_ERROR_NOT_INITIALIZED;
	if ((unsigned)pace > SIMGPU_BACKGROUND)
		return CUDA_ERROR_INVALID_VALUE;
	driver_lock();
	struct stream *found;
	CUresult result =
		stream_find(stream ? stream : CU_STREAM_LEGACY, &found);
	if (result == CUDA_SUCCESS) {
		found->pace = pace;
		if (pace == SIMGPU_BACKGROUND)
			background_add(found);
		driver_wake();
	}
	driver_unlock();
	return result;
}

uint64_t
simgpu_modelled_ns(void)
{
	return cost_total_ns();
}

uint64_t
simgpu_modelled_copy_ns(void)
{
	return cost_copy_total_ns();
}

/* Starts the driver, so that a process may only watch a shared card. */
static bool
can_report_on(int device)
{
	return device_init(0) == CUDA_SUCCESS && device_exists(device);
}

uint64_t
simgpu_used_bytes(int device)
{
	if (!can_report_on(device))
		return 0;
	driver_lock();
	uint64_t bytes = memory_used_bytes(device);
	driver_unlock();
	return bytes;
}

uint64_t
simgpu_peak_used_bytes(int device)
{
	return can_report_on(device) ? ledger_peak_bytes(device_card(device))
				     : 0;
}

void
simgpu_count_objects(struct simgpu_objects *objects)
{
	*objects = (struct simgpu_objects){0};
	if (!driver_is_ready())
		return;
	driver_lock();
	*objects = live_objects;
	driver_unlock();
}

static void
format_stats(FILE *out)
{
	fprintf(out,
		"{\"pid\":%d,\"modelled_ns\":%" PRIu64
		",\"memory_calls\":%" PRIu64 ",\"wait_calls\":%" PRIu64
		",\"devices\":[",
		getpid(), cost_total_ns(), simgpu_memory_call_count(),
		simgpu_wait_call_count());
	for (int device = 0; device < device_count; device++)
		fprintf(out,
			"%s{\"device\":%d,\"total_bytes\":%" PRIu64
			",\"peak_used_bytes\":%" PRIu64 "}",
			device ? "," : "", device, device_total_bytes(device),
			ledger_peak_bytes(device_card(device)));
	fputs("],\"calls\":{", out);
	calls_write_counts(out);
	fputs("}}\n", out);
}

/* Takes no lock, since other threads may still be inside the driver. */
__attribute__((destructor)) static void
write_stats(void)
{
	if (!driver_is_ready() || !settings.stats_path)
		return;
	char *line;
	size_t length;
	FILE *out = open_memstream(&line, &length);
	if (!out)
		return;
	format_stats(out);
	fclose(out);

	/* One appending write keeps the lines of several processes apart. */
	int file = open(settings.stats_path,
			O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
	if (file < 0 || write(file, line, length) < 0)
		say("SIMGPU_STATS=%s cannot be written: %s",
		    settings.stats_path, strerror(errno));
	if (file >= 0)
		close(file);
	free(line);
}

int
simgpu_card_count(void)
{
	return cards_open() && !(settings.denied & DENY_NVML)
		       ? settings.card_count
		       : 0;
}

void
simgpu_read_card(int card, struct simgpu_card *answer)
{
	*answer = (struct simgpu_card){
		.total_bytes = settings.card_bytes[card],
	};
	card_uuid_text(card, answer->uuid, sizeof(answer->uuid));
	for (struct simgpu_user user = {0}; ledger_next_user(card, &user);)
		answer->used_bytes += user.used_bytes;
	answer->used_bytes = smaller(answer->used_bytes, answer->total_bytes);
}

bool
simgpu_next_user(int card, struct simgpu_user *user)
{
	return ledger_next_user(card, user);
}

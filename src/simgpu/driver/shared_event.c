#include "shared_event.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device.h"
#include "memory.h"

/* One file holds all of a process's events, since PyTorch makes thousands. */
#define TABLE_EVENTS 65536

/* The counts never go back, even when the place is given to a new event. */
struct shared_event {
	_Atomic uint64_t recorded;
	_Atomic uint64_t completed;
	_Atomic int recorder_pid;
	bool is_taken; /* Only its creator looks at this. */
};

struct table {
	struct table *next;
	struct memory *memory;
};

/* What a CUipcEventHandle holds. */
struct ticket {
	uint64_t pid;
	uint64_t file;
	uint64_t file_id;
	uint64_t index;
	uint64_t seal; /* So that a foreign handle is refused. */
};

static struct memory *own_table;
static struct table *opened_tables;

static struct shared_event *
events_of(const struct memory *table)
{
	return (struct shared_event *)table->bytes.flat;
}

CUresult
shared_event_new(struct shared_event **made)
{
	static size_t next;
	if (!own_table)
		own_table = memory_create_uncharged(
			NO_DEVICE, TABLE_EVENTS * sizeof(struct shared_event));
	TRY(memory_share(own_table));
	for (size_t tried = 0; tried < TABLE_EVENTS; tried++) {
		*made = &events_of(own_table)[next++ % TABLE_EVENTS];
		if (!(*made)->is_taken) {
			(*made)->is_taken = true;
			return CUDA_SUCCESS;
		}
	}
	return CUDA_ERROR_OUT_OF_MEMORY;
}

void
shared_event_release(struct shared_event *event)
{
	event->is_taken = false;
}

static uint64_t
seal_of(const struct ticket *ticket)
{
	return mix(mix(mix(ticket->file_id + ticket->pid) + ticket->file) +
		   ticket->index + 1);
}

void
shared_event_export(const struct shared_event *event, CUipcEventHandle *handle)
{
	struct ticket ticket = {
		.pid = (uint64_t)getpid(),
		.file = (uint64_t)own_table->file,
		.file_id = own_table->file_id,
		.index = (uint64_t)(event - events_of(own_table)),
	};
	ticket.seal = seal_of(&ticket);
	memset(handle, 0, sizeof(*handle));
	memcpy(handle, &ticket, sizeof(ticket));
}

static CUresult
open_table(const struct ticket *ticket, struct memory **memory)
{
	for (struct table *table = opened_tables; table; table = table->next) {
		*memory = table->memory;
		if ((*memory)->file_id == ticket->file_id)
			return CUDA_SUCCESS;
	}
	int file = memory_open_file((int)ticket->pid, (int)ticket->file);
	if (file < 0 || memory_import(file, memory) != CUDA_SUCCESS)
		return CUDA_ERROR_INVALID_HANDLE;
	if ((*memory)->file_id != ticket->file_id) {
		memory_release(*memory);
		return CUDA_ERROR_INVALID_HANDLE;
	}
	struct table *table = must_calloc(1, sizeof(*table));
	*table = (struct table){opened_tables, *memory};
	opened_tables = table;
	return CUDA_SUCCESS;
}

CUresult
shared_event_open(const CUipcEventHandle *handle, struct shared_event **opened)
{
	struct ticket ticket;
	struct memory *table;
	memcpy(&ticket, handle, sizeof(ticket));
	if (ticket.seal != seal_of(&ticket) || ticket.index >= TABLE_EVENTS)
		return CUDA_ERROR_INVALID_VALUE;
	if (ticket.pid == (uint64_t)getpid())
		return CUDA_ERROR_INVALID_CONTEXT;
	TRY(open_table(&ticket, &table));
	*opened = &events_of(table)[ticket.index];
	return CUDA_SUCCESS;
}

struct shared_point
shared_event_latest(struct shared_event *event)
{
	return (struct shared_point){event, event ? event->recorded : 0};
}

/* The link is gone from the moment that a process ends, reaped or not. */
static bool
has_ended(int pid)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/cwd", pid);
	return readlink(path, &(char){0}, 1) < 0;
}

/* The work of a process that has ended will never run. */
static bool
is_reached(void *argument)
{
	const struct shared_point *point = argument;
	return !point->event || point->event->completed >= point->count ||
	       has_ended(point->event->recorder_pid);
}

static void
complete(void *argument)
{
	struct shared_point *point = argument;
	uint64_t seen = point->event->completed;
	while (seen < point->count &&
	       !atomic_compare_exchange_weak(&point->event->completed, &seen,
					     point->count))
		continue;
	free(point);
}

static void
queue_with_point(struct stream *stream, struct work work,
		 struct shared_point point)
{
	work.kind = WORK_BOOKKEEPING;
	work.argument =
		memcpy(must_calloc(1, sizeof(point)), &point, sizeof(point));
	queue_add(stream, &work);
}

void
shared_event_record(struct shared_event *event, struct stream *stream)
{
	event->recorder_pid = getpid();
	queue_with_point(stream,
			 (struct work){.function = complete, .is_signal = true},
			 (struct shared_point){event, ++event->recorded});
}

void
shared_event_order(struct shared_event *event, struct stream *stream)
{
	struct shared_point point = shared_event_latest(event);
	struct work work = {.function = free, .is_ready = is_reached};
	if (!is_reached(&point))
		queue_with_point(stream, work, point);
}

bool
shared_point_run(struct shared_point point, enum run_mode mode)
{
	while (!is_reached(&point)) {
		if (mode != RUN_WAITING)
			return false;
		driver_sleep_briefly();
	}
	return true;
}

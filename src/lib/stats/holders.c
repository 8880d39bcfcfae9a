#include "stats/holders.h"

#include <pthread.h>
#include <string.h>

#include "base/elf.h"

#define REMEMBERED_CALLERS 16

_Thread_local const void *holders_caller;
_Thread_local struct holders_memory holders_latest;
char holders_names[HOLDER_LIMIT][HOLDER_NAME_BYTES] = {"other"};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t holder_count = 1; /* Guarded by lock. */

/* A job allocates from a few places, so the loader is rarely asked. */
static _Thread_local struct {
	const void *callers[REMEMBERED_CALLERS];
	uint8_t holders[REMEMBERED_CALLERS];
} remembered __attribute__((tls_model("initial-exec")));

static uint8_t
look_up(const void *caller)
{
	char name[HOLDER_NAME_BYTES];
	if (!elf_file_name(caller, name, sizeof(name)))
		return 0;

	pthread_mutex_lock(&lock);
	uint8_t holder = 1;
	while (holder < holder_count &&
	       strcmp(holders_names[holder], name) != 0)
		holder++;
	if (holder == HOLDER_LIMIT)
		holder = 0;
	else if (holder == holder_count)
		memcpy(holders_names[holder_count++], name, sizeof(name));
	pthread_mutex_unlock(&lock);
	return holder;
}

void
holders_look_up(void)
{
	const void *caller = holders_caller;
	size_t slot = (uintptr_t)caller * UINT64_C(0x9e3779b97f4a7c15) >> 60;
	if (remembered.callers[slot] != caller) {
		remembered.holders[slot] = look_up(caller);
		remembered.callers[slot] = caller;
	}
	holders_latest =
		(struct holders_memory){caller, remembered.holders[slot]};
}

#include "stats/holders.h"

#include <string.h>

#include "base/elf.h"
#include "base/lock.h"

char holders_names[HOLDER_LIMIT][HOLDER_NAME_BYTES] = {"other"};
uint8_t holders_frameworks[HOLDER_LIMIT];

static struct mutex lock = MUTEX(LOCK_LEAF);
static uint8_t holder_count = 1; /* Guarded by lock. */

const char *const framework_names[] = {"pytorch", "tensorflow", "jax", "cupy",
				       "paddle"};

/* How the names begin of the files that allocate for each framework. */
static const struct {
	const char *prefix;
	enum framework framework;
} libraries[] = {
	{"libc10_cuda", FRAMEWORK_PYTORCH},
	{"libtensorflow", FRAMEWORK_TENSORFLOW},
	{"xla_cuda_plugin", FRAMEWORK_JAX},
	{"runtime.cpython", FRAMEWORK_CUPY}, /* It links the runtime in. */
	{"libpaddle", FRAMEWORK_PADDLE},
	{"libphi", FRAMEWORK_PADDLE},
};

static void
add_locked(const char name[HOLDER_NAME_BYTES])
{
	enum framework framework = FRAMEWORK_NONE;
	for (size_t i = 0; i < sizeof(libraries) / sizeof(*libraries); i++)
		if (strncmp(name, libraries[i].prefix,
			    strlen(libraries[i].prefix)) == 0)
			framework = libraries[i].framework;
	holders_frameworks[holder_count] = (uint8_t)framework;
	memcpy(holders_names[holder_count++], name, HOLDER_NAME_BYTES);
}

static uint8_t
look_up(const void *caller)
{
	char name[HOLDER_NAME_BYTES];
	if (!elf_file_name(caller, name, sizeof(name)))
		return 0;

	mutex_lock(&lock);
	uint8_t holder = 1;
	while (holder < holder_count &&
	       strcmp(holders_names[holder], name) != 0)
		holder++;
	if (holder == HOLDER_LIMIT)
		holder = 0;
	else if (holder == holder_count)
		add_locked(name);
	mutex_unlock(&lock);
	return holder;
}

void
holders_look_up(void)
{
	const void *caller = this_thread.caller;
	size_t slot = (uintptr_t)caller * UINT64_C(0x9e3779b97f4a7c15) >> 60;
	if (this_thread.callers[slot] != caller) {
		this_thread.holders[slot] = look_up(caller);
		this_thread.callers[slot] = caller;
	}
	this_thread.known_caller = caller;
	this_thread.holder = this_thread.holders[slot];
}

#include "budget/host_memory.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/units.h"
#include "common/config.h"

#define RESERVE_DIVISOR 10

/* The system's figures are read again after this much, or such a pause. */
#define LOOK_BYTES (64 * MIB)
#define LOOK_MS 1000

struct headroom {
	uint64_t available_bytes;
	uint64_t spare_bytes; /* Above the reserve. */
	const char *obstacle; /* What has the least to spare. */
};

struct cgroup_files {
	const char *line; /* What comes before its path in /proc/self/cgroup. */
	const char *root;
	const char *limit;
	const char *usage;
	const char *inactive_key;
};

static const struct cgroup_files cgroup_limits[] = {
	{"\n0::", "/sys/fs/cgroup", "memory.max", "memory.current",
	 "\ninactive_file "},
	/* Past this one, the kernel stalls the job instead of killing it. */
	{"\n0::", "/sys/fs/cgroup", "memory.high", "memory.current",
	 "\ninactive_file "},
	{":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes",
	 "memory.usage_in_bytes", "\ntotal_inactive_file "},
};

/* It guards the rest. The buffers are here since a job's stack may be small. */
static struct mutex lock = MUTEX(LOCK_LEAF);
static char text[8192];
static char folder[PATH_MAX];
static char path[PATH_MAX + 32];
static _Atomic uint64_t taken_bytes;
static struct headroom seen;
static uint64_t seen_ms;
static uint64_t taken_since_bytes;

/* What follows `key` in a file, which is taken to start with a newline. */
static char *
read_after_locked(const char *file, const char *key)
{
	int descriptor = open(file, O_RDONLY | O_CLOEXEC);
	if (descriptor < 0)
		return NULL;
	ssize_t length = read(descriptor, text + 1, sizeof(text) - 2);
	close(descriptor);
	text[0] = '\n';
	text[1 + (length > 0 ? length : 0)] = '\0';
	char *found = strstr(text, key);
	return found ? found + strlen(key) : NULL;
}

static uint64_t
read_number_locked(const char *file, const char *key, uint64_t if_none)
{
	char *start = read_after_locked(file, key);
	char *end = start;
	uint64_t number = start ? strtoull(start, &end, 10) : 0;
	return end == start ? if_none : number;
}

static uint64_t
read_cgroup_locked(const char *name, const char *key, uint64_t if_none)
{
	snprintf(path, sizeof(path), "%s/%s", folder, name);
	return read_number_locked(path, key, if_none);
}

static void
narrow(struct headroom *headroom, uint64_t available_bytes,
       uint64_t whole_bytes, const char *obstacle)
{
	uint64_t spare_bytes =
		sub_saturating(available_bytes, whole_bytes / RESERVE_DIVISOR);
	headroom->available_bytes =
		min_u64(headroom->available_bytes, available_bytes);
	if (spare_bytes < headroom->spare_bytes) {
		headroom->spare_bytes = spare_bytes;
		headroom->obstacle = obstacle;
	}
}

/* In a container the folders below the root may be missing. */
static void
narrow_by_cgroups_locked(struct headroom *headroom,
			 const struct cgroup_files *files)
{
	const char *own = read_after_locked("/proc/self/cgroup", files->line);
	if (!own)
		return;
	snprintf(folder, sizeof(folder), "%s%.*s", files->root,
		 (int)strcspn(own, "\n"), own);
	for (; strlen(folder) >= strlen(files->root);
	     *strrchr(folder, '/') = '\0') {
		uint64_t limit_bytes =
			read_cgroup_locked(files->limit, "\n", UINT64_MAX);
		if (limit_bytes == UINT64_MAX)
			continue;
		uint64_t used_bytes = sub_saturating(
			read_cgroup_locked(files->usage, "\n", limit_bytes),
			read_cgroup_locked("memory.stat", files->inactive_key,
					   0));
		narrow(headroom, sub_saturating(limit_bytes, used_bytes),
		       limit_bytes, "the job's cgroup is short of host memory");
	}
}

static void
look_locked(void)
{
	const char *file = "/proc/meminfo";
	uint64_t total_bytes = read_number_locked(file, "\nMemTotal:", 0) * KIB;
	seen = (struct headroom){UINT64_MAX, .spare_bytes = UINT64_MAX};
	narrow(&seen, read_number_locked(file, "\nMemAvailable:", 0) * KIB,
	       total_bytes,
	       total_bytes ? "the host is short of memory"
			   : "/proc/meminfo cannot be read");
	for (size_t i = 0; i < sizeof(cgroup_limits) / sizeof(*cgroup_limits);
	     i++)
		narrow_by_cgroups_locked(&seen, &cgroup_limits[i]);
	seen_ms = clock_now_ms();
	taken_since_bytes = 0;
}

static uint64_t
room_locked(const char **obstacle)
{
	if (!seen.obstacle || taken_since_bytes >= LOOK_BYTES ||
	    clock_now_ms() >= seen_ms + LOOK_MS)
		look_locked();
	uint64_t spare_bytes =
		sub_saturating(seen.spare_bytes, taken_since_bytes);
	uint64_t limit_bytes = settings.host_limit.is_set
				       ? settings.host_limit.bytes
				       : (sub_saturating(seen.available_bytes,
							 taken_since_bytes) +
					  taken_bytes) /
						 2;
	uint64_t allowed_bytes = sub_saturating(limit_bytes, taken_bytes);
	*obstacle = spare_bytes <= allowed_bytes ? seen.obstacle
						 : "POOL_HOST_LIMIT is reached";
	return min_u64(spare_bytes, allowed_bytes);
}

const char *
host_memory_take(uint64_t bytes)
{
	const char *obstacle;
	mutex_lock(&lock);
	if (bytes <= room_locked(&obstacle)) {
		obstacle = NULL;
		taken_bytes += bytes;
		taken_since_bytes += bytes;
		seen_ms = clock_now_ms();
	}
	mutex_unlock(&lock);
	return obstacle;
}

void
host_memory_take_anyway(uint64_t bytes)
{
	taken_bytes += bytes;
}

void
host_memory_give(uint64_t bytes)
{
	taken_bytes -= bytes;
}

uint64_t
host_memory_taken_bytes(void)
{
	return taken_bytes;
}

uint64_t
host_memory_room_bytes(void)
{
	mutex_lock(&lock);
	uint64_t bytes = room_locked(&(const char *){NULL});
	mutex_unlock(&lock);
	return bytes;
}

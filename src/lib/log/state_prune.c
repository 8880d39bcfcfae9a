#include "log/state_prune.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/state_layout.h"
#include "base/units.h"

/* A cluster's hosts may share a folder, and lose all their ranks at once. */
#define MOST_PER_HOST 64
#define MOST 1024
#define FEWEST 8

/* The job needs /dev/shm too, and a container has 64 MiB of it. */
#define SHARE_OF_SPACE 16

/* A process fills in its file at once, unless it is killed first. */
#define BLANK_KEPT_SECONDS 60

#define HEAD_BYTES offsetof(struct state_file, job)

struct dead_file {
	uint64_t updated_ms;
	bool is_local;
	char name[32];
};

static uint64_t
count_limit(const char *folder)
{
	struct statvfs space;
	if (statvfs(folder, &space) != 0 || space.f_blocks == 0)
		return MOST;
	uint64_t count = (uint64_t)space.f_blocks * space.f_frsize /
			 SHARE_OF_SPACE / sizeof(struct state_file);
	return max_u64(min_u64(count, MOST), FEWEST);
}

/* The folder may hold anything, so a blank file must have a name like ours. */
static bool
is_our_name(const char *name)
{
	size_t digits = strspn(name, "0123456789");
	return digits > 0 && name[digits] == '-' &&
	       strlen(name + digits) == strlen("-XXXXXX" STATE_EXTENSION);
}

/* One that was never filled in counts as very old. */
static bool
examine(int descriptor, const char *host, struct dead_file *dead)
{
	char head[HEAD_BYTES] = "";
	struct stat status;
	if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) ||
	    read(descriptor, head, sizeof(head)) < 0)
		return false;
	if (memcmp(head, STATE_MAGIC, strlen(STATE_MAGIC)) == 0) {
		/* Writes through a mapping need not change the file's time. */
		memcpy(&dead->updated_ms,
		       head + offsetof(struct state_file, updated_unix_ms),
		       sizeof(dead->updated_ms));
		dead->updated_ms = max_u64(dead->updated_ms,
					   (uint64_t)status.st_mtime * 1000);
		const char *its_host = head + offsetof(struct state_file, host);
		head[sizeof(head) - 1] = '\0';
		dead->is_local = strcmp(its_host, host) == 0;
	} else if (*head || !is_our_name(dead->name) ||
		   time(NULL) - status.st_mtime < BLANK_KEPT_SECONDS) {
		return false;
	}
	return flock(descriptor, LOCK_SH | LOCK_NB) == 0;
}

static bool
is_dead(DIR *folder, const char *name, const char *host, struct dead_file *dead)
{
	const char *extension = strrchr(name, '.');
	if (!extension || strcmp(extension, STATE_EXTENSION) != 0 ||
	    strlen(name) >= sizeof(dead->name))
		return false;
	*dead = (struct dead_file){0};
	memcpy(dead->name, name, strlen(name));
	int descriptor = openat(dirfd(folder), name,
				O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	if (descriptor < 0)
		return false;
	bool result = examine(descriptor, host, dead);
	close(descriptor);
	return result;
}

static int
newest_first(const void *left, const void *right)
{
	const struct dead_file *a = left, *b = right;
	return (a->updated_ms < b->updated_ms) -
	       (a->updated_ms > b->updated_ms);
}

/* Returns how many are left, which move to the front. */
static size_t
remove_surplus(DIR *folder, struct dead_file *files, size_t count,
	       uint64_t limit)
{
	uint64_t oldest_ms = ((uint64_t)time(NULL) - STATE_KEPT_SECONDS) * 1000;
	size_t kept = 0;
	size_t local_count = 0;
	qsort(files, count, sizeof(*files), newest_first);
	for (size_t i = 0; i < count; i++) {
		if (kept == limit || files[i].updated_ms < oldest_ms ||
		    (files[i].is_local && ++local_count > MOST_PER_HOST))
			unlinkat(dirfd(folder), files[i].name, 0);
		else
			files[kept++] = files[i];
	}
	return kept;
}

void
state_prune_folder(const char *folder, const char *host, uint64_t limit_ms)
{
	uint64_t began_ms = clock_now_ms();
	uint64_t limit = count_limit(folder);
	size_t capacity = 2 * limit;
	struct dead_file *files = malloc(capacity * sizeof(*files));
	DIR *entries = files ? opendir(folder) : NULL;
	size_t count = 0;
	for (struct dirent *entry; entries &&
				   clock_now_ms() - began_ms < limit_ms &&
				   (entry = readdir(entries));) {
		count += is_dead(entries, entry->d_name, host, &files[count]);
		if (count == capacity)
			count = remove_surplus(entries, files, count, limit);
	}
	if (entries) {
		remove_surplus(entries, files, count, limit);
		closedir(entries);
	}
	free(files);
}

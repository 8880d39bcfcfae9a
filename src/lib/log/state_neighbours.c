#include "log/state_neighbours.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/control.h"

/* A busy host may take longer than that for a few files, so those are read. */
#define LIMIT_MS 50
#define LEAST_FILES 32

/* The samples are JSON, which only the command reads. */
#define HEAD_BYTES offsetof(struct state_file, samples)

/* A file has its magic only once its process holds the lock. */
static bool
read_if_alive(DIR *folder, const char *name, struct state_file *head,
	      bool *is_own)
{
	int descriptor = openat(dirfd(folder), name,
				O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	if (descriptor < 0)
		return false;
	bool is_alive =
		pread(descriptor, head, HEAD_BYTES, 0) == (ssize_t)HEAD_BYTES &&
		memcmp(head->magic, STATE_MAGIC, sizeof(head->magic)) == 0 &&
		head->version == STATE_VERSION &&
		head->device_count <= STATE_DEVICE_LIMIT &&
		flock(descriptor, LOCK_SH | LOCK_NB) != 0 &&
		errno == EWOULDBLOCK;
	struct stat status;
	*is_own = fstat(descriptor, &status) == 0 && status.st_uid == geteuid();
	close(descriptor);
	return is_alive;
}

static struct advice_neighbour
describe(const struct state_file *file, const struct state_device *slot,
	 uint64_t own_group, bool is_own)
{
	struct advice_neighbour neighbour = {
		.pid = file->pid,
		.held_bytes = slot->counters.held_bytes,
		.spare_bytes =
			min_u64(slot->spare_bytes, slot->counters.held_bytes),
		.is_member = own_group && file->group == own_group};
	memcpy(neighbour.command, file->command, sizeof(neighbour.command) - 1);
	memcpy(neighbour.cure.text, file->cure,
	       sizeof(neighbour.cure.text) - 1);
	if (is_own && (slot->releasable_mib || slot->sleepable_mib) &&
	    control_shares_pids(file)) {
		neighbour.releasable_bytes = min_u64(slot->releasable_mib * MIB,
						     neighbour.spare_bytes);
		neighbour.sleepable_bytes = min_u64(slot->sleepable_mib * MIB,
						    neighbour.held_bytes);
	}
	return neighbour;
}

void
state_visit_neighbours(const char *folder, const char *own_path,
		       const char *uuid, uint64_t own_group,
		       neighbour_visitor visit, void *context)
{
	uint64_t deadline_ms = clock_now_ms() + LIMIT_MS;
	const char *own_name = strrchr(own_path, '/') + 1;
	struct state_file *file = malloc(sizeof(*file));
	DIR *entries = file ? opendir(folder) : NULL;
	int count = 0;
	for (struct dirent *entry;
	     entries &&
	     (count++ < LEAST_FILES || clock_now_ms() < deadline_ms) &&
	     (entry = readdir(entries));) {
		const char *extension = strrchr(entry->d_name, '.');
		bool is_own;
		if (!extension || strcmp(extension, STATE_EXTENSION) != 0 ||
		    strcmp(entry->d_name, own_name) == 0 ||
		    !read_if_alive(entries, entry->d_name, file, &is_own))
			continue;
		for (uint32_t i = 0; i < file->device_count; i++) {
			const struct state_device *slot = &file->devices[i];
			if (strncmp(slot->uuid, uuid, sizeof(slot->uuid)) != 0)
				continue;
			struct advice_neighbour neighbour =
				describe(file, slot, own_group, is_own);
			visit(&neighbour, context);
		}
	}
	if (entries)
		closedir(entries);
	free(file);
}

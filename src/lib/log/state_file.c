#include "log/state_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/state_folder.h"
#include "log/format.h"

/* Set once, by state_open(). */
static struct state_file *file;
static const struct identity *self;
static char folder[PATH_MAX];
static char path[PATH_MAX + 128];

static uint64_t
unix_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static int
create_mapped(void)
{
	if (!state_folder_may_write(sizeof(*file)))
		return EFBIG;

	/* Containers that share the folder may well share a pid too. */
	snprintf(path, sizeof(path), "%s/%d-XXXXXX" STATE_EXTENSION, folder,
		 self->pid);
	int descriptor = mkostemps(path, strlen(STATE_EXTENSION), O_CLOEXEC);
	if (descriptor < 0)
		return errno;

	/* With its space taken now, a full disk cannot fault a later write. */
	void *mapping = MAP_FAILED;
	int error = flock(descriptor, LOCK_EX) != 0
			    ? errno
			    : posix_fallocate(descriptor, 0, sizeof(*file));
	if (!error)
		mapping = mmap(NULL, sizeof(*file), PROT_READ | PROT_WRITE,
			       MAP_SHARED, descriptor, 0);
	if (!error && mapping == MAP_FAILED)
		error = errno;
	/* The mapping keeps the lock, where the job cannot close it. */
	close(descriptor);
	if (error) {
		unlink(path);
		return error;
	}
	madvise(mapping, sizeof(*file), MADV_DONTFORK);
	file = mapping;
	return 0;
}

void
state_open(const char *folder_setting, const struct identity *identity)
{
	self = identity;
	int error = state_folder_open(folder_setting, folder);
	if (!error)
		error = create_mapped();
	if (error) {
		message(*folder_setting ? LEVEL_WARN : LEVEL_EVENTS,
			"cannot keep a state file in %s (%s); a killed job will leave no figures",
			*folder_setting ? folder_setting : folder,
			strerror(error));
		return;
	}

	const char *run = getenv(STATE_RUN_VARIABLE);
	file->version = STATE_VERSION;
	file->pid = identity->pid;
	file->rank = identity->rank;
	file->started_unix_ms = unix_ms();
	file->updated_unix_ms = file->started_unix_ms;
	memcpy(file->host, identity->host, sizeof(file->host));
	memcpy(file->job, identity->job, sizeof(file->job));
	memcpy(file->program, identity->program, sizeof(file->program));
	memcpy(file->command, identity->command, sizeof(file->command));
	snprintf(file->run, sizeof(file->run), "%s", run ? run : "");
	__sync_synchronize();
	memcpy(file->magic, STATE_MAGIC, sizeof(file->magic));
}

struct state_counters *
state_add_device(int device, const char *uuid, const struct budget *budget)
{
	if (!file || file->device_count >= STATE_DEVICE_LIMIT)
		return NULL;
	struct state_device *slot = &file->devices[file->device_count];
	slot->device = device;
	slot->total_bytes = budget->total_bytes;
	slot->cap_bytes = budget->cap_bytes;
	snprintf(slot->uuid, sizeof(slot->uuid), "%s", uuid);
	file->device_count++;
	return &slot->counters;
}

void
state_write_sample(struct snapshot_source *devices)
{
	if (!file)
		return;
	struct buffer out;
	buffer_init(&out);
	json_format.sample(&out, self, devices);
	if (!out.is_cut && out.length < STATE_SAMPLE_BYTES) {
		memcpy(file->samples[(file->sample_count + 1) % 2], out.text,
		       out.length + 1);
		file->sample_count++;
	}
	file->updated_unix_ms = unix_ms();
	buffer_destroy(&out);
}

static bool
is_old_and_dead(int descriptor)
{
	struct stat status;
	char magic[sizeof(file->magic)];
	return fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
	       time(NULL) - status.st_mtime > STATE_KEPT_SECONDS &&
	       read(descriptor, magic, sizeof(magic)) == sizeof(magic) &&
	       memcmp(magic, STATE_MAGIC, sizeof(magic)) == 0 &&
	       flock(descriptor, LOCK_SH | LOCK_NB) == 0;
}

static bool
was_updated_lately(int descriptor)
{
	/* Writes through a mapping need not change the file's own time. */
	uint64_t updated_ms;
	return pread(descriptor, &updated_ms, sizeof(updated_ms),
		     offsetof(struct state_file, updated_unix_ms)) ==
		       sizeof(updated_ms) &&
	       updated_ms / 1000 + STATE_KEPT_SECONDS > unix_ms() / 1000;
}

void
state_prune(void)
{
	DIR *entries = file ? opendir(folder) : NULL;
	for (struct dirent *entry; entries && (entry = readdir(entries));) {
		const char *extension = strrchr(entry->d_name, '.');
		if (!extension || strcmp(extension, STATE_EXTENSION) != 0)
			continue;
		int descriptor =
			openat(dirfd(entries), entry->d_name,
			       O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
		if (descriptor < 0)
			continue;
		if (!was_updated_lately(descriptor) &&
		    is_old_and_dead(descriptor))
			unlinkat(dirfd(entries), entry->d_name, 0);
		close(descriptor);
	}
	if (entries)
		closedir(entries);
}

void
state_remove(void)
{
	if (file)
		unlink(path);
}

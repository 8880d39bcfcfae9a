#include "log/state_file.h"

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

#include "base/clock.h"
#include "base/control.h"
#include "base/lock.h"
#include "base/state_folder.h"
#include "budget/name_hash.h"
#include "log/format.h"
#include "log/state_prune.h"

#define FIRST_PRUNE_MS 20
#define COUNTER_COUNT (sizeof(struct state_counters) / sizeof(uint64_t))

/* Set once, by state_open(). The file behind the mapping may be replaced. */
static struct state_file *file;
static const struct identity *self;
static char setting[PATH_MAX];
static char folder[PATH_MAX];
static char path[PATH_MAX + 128];

/* Keeps a new device out of a file that is being replaced. */
static struct mutex lock = MUTEX(LOCK_LEAF);
static atomic_bool is_finished;

static uint64_t
unix_ms(void)
{
	return clock_read_us(CLOCK_REALTIME) / 1000;
}

/* Sizes and maps a new file. Closes the descriptor. */
static int
map_new(int descriptor, struct state_file **mapped)
{
	if (descriptor < 0)
		return errno;
	/* With its space taken now, a full disk cannot fault a later write. */
	void *mapping = MAP_FAILED;
	int error = !state_folder_may_write(sizeof(*file)) ? EFBIG
		    : flock(descriptor, LOCK_EX) != 0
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
	*mapped = mapping;
	return 0;
}

void
state_open(const char *folder_setting, const struct identity *identity)
{
	self = identity;
	int error = state_folder_open(folder_setting, folder);
	if (!error) {
		/* A short life may end before the background thread runs. */
		state_prune_folder(folder, self->host, FIRST_PRUNE_MS);
		/* The job may change its working folder. */
		if (*folder_setting)
			memcpy(setting, folder, sizeof(setting));
		/* Containers that share the folder may well share a pid too. */
		snprintf(path, sizeof(path), "%s/%d-XXXXXX" STATE_EXTENSION,
			 folder, self->pid);
		error = map_new(
			mkostemps(path, strlen(STATE_EXTENSION), O_CLOEXEC),
			&file);
	}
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
	file->pid_scope = control_pid_scope();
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
state_add_device(int device, const char *uuid, struct budget *budget)
{
	if (!file || file->device_count >= STATE_DEVICE_LIMIT)
		return NULL;
	mutex_lock(&lock);
	struct state_device *slot = &file->devices[file->device_count];
	slot->device = device;
	slot->total_bytes = budget->total_bytes;
	slot->cap_bytes = slot->limit_bytes = budget->cap_bytes;
	snprintf(slot->uuid, sizeof(slot->uuid), "%s", uuid);
	budget->published_sleeping_bytes = &slot->sleeping_bytes;
	file->device_count++;
	mutex_unlock(&lock);
	return &slot->counters;
}

struct state_file *
state_mapping(void)
{
	return file;
}

struct state_device *
state_device_of(int device)
{
	for (uint32_t i = 0;
	     file && i < file->device_count && i < STATE_DEVICE_LIMIT; i++)
		if (file->devices[i].device == device)
			return &file->devices[i];
	return NULL;
}

static uint64_t
own_group(void)
{
	return *settings.group ? name_hash_text(NAME_HASH_START, settings.group)
			       : 0;
}

/* With many devices, a sample fits only without some of its details. */
enum detail {
	DETAIL_ALL,
	DETAIL_NO_MAPS,
	DETAIL_FIGURES,
	DETAIL_COUNT,
};

static void
leave_out(struct device_snapshot *device, enum detail detail)
{
	if (detail >= DETAIL_NO_MAPS) {
		struct counters *counters = &device->pool.counters;
		memset(counters->sizes, 0, sizeof(counters->sizes));
		device->pool.peak_map = (struct pool_map){0};
		device->last_refusal.map = (struct pool_map){0};
	}
	if (detail >= DETAIL_FIGURES) {
		device->lines.is_on = false;
		device->is_refusal_only_counted = true;
	}
}

/* Passes the devices on, and notes for the neighbours what each has spare. */
struct noting_source {
	struct snapshot_source source; /* First. */
	struct snapshot_source devices;
	enum detail detail;
	uint64_t most_spare_bytes;
	struct advice_settings cure;
};

static bool
next_noted(struct snapshot_source *source, struct device_snapshot *device)
{
	struct noting_source *noting = (struct noting_source *)source;
	if (!noting->devices.next(&noting->devices, device))
		return false;
	leave_out(device, noting->detail);
	uint64_t spare_bytes = snapshot_on_card_bytes(
		device, device->pool.now.free_bytes +
				frameworks_cached_bytes(device->frameworks));
	for (uint32_t i = 0; i < file->device_count; i++)
		if (file->devices[i].device == device->device)
			file->devices[i].spare_bytes = spare_bytes;
	if (spare_bytes <= noting->most_spare_bytes)
		return true;

	enum framework fullest = frameworks_fullest(device->frameworks);
	struct advice_cache cache = {0};
	if (fullest != FRAMEWORK_NONE)
		cache = framework_cache_now(&device->frameworks[fullest]);
	noting->most_spare_bytes = spare_bytes;
	noting->cure = advice_to_give_back(&device->job, &settings, &cache);
	return true;
}

void
state_find_neighbours(const char *uuid, neighbour_visitor visit, void *context)
{
	if (file && *uuid)
		state_visit_neighbours(folder, path, uuid, own_group(), visit,
				       context);
}

static bool
write_if_it_fits(const struct snapshot_source *devices, enum detail detail)
{
	struct noting_source noting = {
		.source = *devices, .devices = *devices, .detail = detail};
	noting.source.next = next_noted;
	struct buffer out;
	buffer_init(&out);
	json_format.sample(&out, self, &noting.source);
	memcpy(file->cure, noting.cure.text, sizeof(noting.cure.text));
	file->group = own_group();
	bool fits = !out.is_cut && out.length < STATE_SAMPLE_BYTES;
	if (fits) {
		memcpy(file->samples[(file->sample_count + 1) % 2], out.text,
		       out.length + 1);
		file->sample_count++;
	}
	buffer_destroy(&out);
	return fits;
}

void
state_write_sample(struct snapshot_source *devices)
{
	if (!file)
		return;
	for (enum detail detail = DETAIL_ALL; detail < DETAIL_COUNT; detail++)
		if (write_if_it_fits(devices, detail))
			break;
	file->updated_unix_ms = unix_ms();
}

void
state_prune(void)
{
	if (*path)
		state_prune_folder(folder, self->host, UINT64_MAX);
}

static _Atomic uint64_t *
counters_of(struct state_file *owner, uint32_t device)
{
	return (_Atomic uint64_t *)&owner->devices[device].counters;
}

/* The pools go on storing counters, so the address stays the same. */
static bool
replace_locked(struct state_file *fresh)
{
	uint64_t copied[STATE_DEVICE_LIMIT][COUNTER_COUNT];
	uint64_t sleeping_bytes[STATE_DEVICE_LIMIT];
	uint32_t count = file->device_count;
	fresh->device_count = count;
	for (uint32_t i = 0; i < count; i++) {
		size_t skipped = sizeof(struct state_counters);
		memcpy((char *)&fresh->devices[i] + skipped,
		       (char *)&file->devices[i] + skipped,
		       sizeof(struct state_device) - skipped);
		sleeping_bytes[i] = fresh->devices[i].sleeping_bytes;
		for (size_t j = 0; j < COUNTER_COUNT; j++)
			counters_of(fresh, i)[j] = copied[i][j] =
				counters_of(file, i)[j];
	}
	memcpy(fresh->magic, STATE_MAGIC, sizeof(fresh->magic));

	/* A second view of the old file shows what is stored meanwhile. */
	struct state_file *old = mremap(file, 0, sizeof(*file), MREMAP_MAYMOVE);
	bool is_moved =
		mremap(fresh, sizeof(*file), sizeof(*file),
		       MREMAP_MAYMOVE | MREMAP_FIXED, file) != MAP_FAILED;
	if (old == MAP_FAILED)
		return is_moved;
	for (uint32_t i = 0; is_moved && i < count; i++) {
		for (size_t j = 0; j < COUNTER_COUNT; j++)
			atomic_compare_exchange_strong(&counters_of(file, i)[j],
						       &copied[i][j],
						       counters_of(old, i)[j]);
		atomic_compare_exchange_strong(&file->devices[i].sleeping_bytes,
					       &sleeping_bytes[i],
					       old->devices[i].sleeping_bytes);
	}
	munmap(old, sizeof(*old));
	return is_moved;
}

void
state_restore(void)
{
	struct stat status;
	char reopened[PATH_MAX];
	if (!file || is_finished || lstat(path, &status) == 0 ||
	    errno != ENOENT || state_folder_open(setting, reopened) != 0 ||
	    strcmp(reopened, folder) != 0)
		return;
	struct state_file *fresh = NULL;
	map_new(open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
		&fresh);
	if (!fresh)
		return;

	/* Touched now, these pages do not fault under the lock. */
	memset(fresh->devices, 0, sizeof(fresh->devices));
	size_t from = offsetof(struct state_file, started_unix_ms);
	memcpy((char *)fresh + from, (char *)file + from,
	       offsetof(struct state_file, has_exited) - from);
	memcpy(fresh->samples, file->samples, sizeof(file->samples));
	fresh->version = file->version;
	fresh->pid = file->pid;
	fresh->pid_scope = file->pid_scope;
	fresh->rank = file->rank;
	mutex_lock(&lock);
	bool is_moved = replace_locked(fresh);
	mutex_unlock(&lock);
	if (!is_moved)
		munmap(fresh, sizeof(*fresh));
	if (!is_moved || is_finished)
		unlink(path);
}

void
state_finish(bool is_kept)
{
	is_finished = true;
	if (file)
		file->has_exited = true;
	if (file && !is_kept)
		unlink(path);
}

void
state_resume(void)
{
	if (file)
		file->has_exited = false;
	is_finished = false;
}

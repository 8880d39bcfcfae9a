#include "cli/logs/state_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/parse.h"
#include "base/state_folder.h"
#include "base/state_layout.h"
#include "base/units.h"
#include "cli/logs/object.h"
#include "cli/util/text.h"

#define COPY_TRIES 5

/* An array in the file need not end with a terminator. */
#define CLEAN(out, in)                                                         \
	((in)[sizeof(in) - 1] = '\0', text_clean(out, sizeof(out), in))

int64_t
state_now_unix_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Reading, unlike mapping, survives a file that is cut short meanwhile. */
static bool
copy_file(int descriptor, struct state_file *file)
{
	for (int try = 0; try < COPY_TRIES; try++) {
		uint64_t count;
		if (pread(descriptor, file, sizeof(*file), 0) !=
			    sizeof(*file) ||
		    pread(descriptor, &count, sizeof(count),
			  offsetof(struct state_file, sample_count)) !=
			    sizeof(count))
			return false;
		if (count == file->sample_count)
			return true;
	}
	/* The counters are good even where the sample is not. */
	file->samples[file->sample_count % 2][0] = '\0';
	return true;
}

static enum ending
ending_of(int descriptor)
{
	if (flock(descriptor, LOCK_SH | LOCK_NB) == 0)
		return ENDING_KILLED;
	return errno == EWOULDBLOCK ? ENDING_RUNNING : ENDING_UNKNOWN;
}

static void
add_sample(struct history *history, struct process *process, const char *text)
{
	struct record *record = cli_zeroed(1, sizeof(*record));
	size_t used_bytes;

	if (record_parse(record, text, strnlen(text, STATE_SAMPLE_BYTES),
			 &used_bytes) == RECORD_READ)
		history_update_sleep(process, record);
	else
		record->device_count = 0;
	for (int i = 0; i < record->device_count; i++) {
		const struct device_stats *stats = &record->devices[i];
		struct process_device *device =
			history_device(history, process, stats->device);
		if (device)
			history_update(device, record->elapsed_seconds, stats);
	}
	free(record);
}

static void
add_counters(struct process_device *device, struct state_device *slot)
{
	struct device_stats *stats = &device->stats;
	struct state_counters *counters = &slot->counters;

	CLEAN(stats->uuid, slot->uuid);
	stats->total_bytes = slot->total_bytes;
	stats->cap_bytes = slot->cap_bytes;
	stats->now.live_bytes = counters->live_bytes;
	stats->now.held_bytes = counters->held_bytes;
	stats->peak_live_bytes =
		max_u64(stats->peak_live_bytes, counters->peak_live_bytes);
	stats->peak_held_bytes =
		max_u64(stats->peak_held_bytes, counters->peak_held_bytes);
	stats->sleeping_bytes = min_u64(slot->sleeping_bytes, MAX_COUNT);
	if (stats->sleeping_bytes > 0)
		stats->releasable_bytes =
			min_u64(stats->releasable_bytes, stats->now.held_bytes);
	stats->allocations = counters->allocations;
	stats->frees = counters->frees;
	stats->pool_hits = counters->pool_hits;
	stats->refusals = max_u64(stats->refusals, counters->refusals);
	timeline_add_sample(&device->timeline, device->process->elapsed_seconds,
			    stats, &device->process->sleep);
}

static struct process *
process_of(struct history *history, struct state_file *file, const char *name,
	   enum ending ending, const struct state_filter *filter)
{
	struct origin origin = {
		.pid = (uint32_t)file->pid,
		.rank = file->rank < 0 ? -1 : file->rank,
		.started_unix_ms = (int64_t)file->started_unix_ms,
	};
	CLEAN(origin.host, file->host);
	CLEAN(origin.job, file->job);
	CLEAN(origin.program, file->program);
	CLEAN(origin.command, file->command);

	const struct process *known = history_find(history, &origin);
	/* A folder may be named twice, or by a link. */
	if ((known && strcmp(known->state_name, basename(name)) == 0) ||
	    (filter->run &&
	     strncmp(file->run, filter->run, sizeof(file->run)) != 0) ||
	    (filter->only_known && (!known || *known->state_name)) ||
	    (filter->skips_exited && ending == ENDING_EXITED) ||
	    (ending != ENDING_RUNNING &&
	     (int64_t)file->updated_unix_ms < filter->dead_since_ms))
		return NULL;
	return history_process(history, &origin);
}

static uint64_t
sleeping_bytes(const struct process *process)
{
	uint64_t bytes = 0;
	for (size_t i = 0; i < process->device_count; i++)
		bytes += process->devices[i]->stats.sleeping_bytes;
	return bytes;
}

static void
add_file(struct history *history, struct state_file *file, const char *name,
	 enum ending ending, int64_t user, const struct state_filter *filter)
{
	struct process *process =
		process_of(history, file, name, ending, filter);
	if (!process)
		return;

	text_clean(process->state_name, sizeof(process->state_name),
		   basename(name));
	process->user = user;
	if (process->ending == ENDING_EXITED)
		return;
	process->ending = ending;
	double seconds = (double)sub_saturating(file->updated_unix_ms,
						file->started_unix_ms) /
			 1000;
	if (seconds > process->elapsed_seconds)
		process->elapsed_seconds = seconds;

	add_sample(history, process, file->samples[file->sample_count % 2]);
	uint64_t sampled_bytes = sleeping_bytes(process);
	for (uint32_t i = 0; i < file->device_count; i++) {
		struct process_device *device = history_device(
			history, process, (uint64_t)file->devices[i].device);
		if (device)
			add_counters(device, &file->devices[i]);
	}
	sleep_stats_follow_move(&process->sleep, sampled_bytes,
				sleeping_bytes(process));
}

static int64_t
owner_of(int descriptor)
{
	struct stat status;
	return fstat(descriptor, &status) == 0 ? (int64_t)status.st_uid : -1;
}

static bool
is_plausible(const struct state_file *file)
{
	const uint64_t far_future_ms = UINT64_C(1) << 46;
	return file->device_count <= STATE_DEVICE_LIMIT &&
	       file->started_unix_ms < far_future_ms &&
	       file->updated_unix_ms < far_future_ms;
}

enum log_verdict
state_file_read(struct history *history, int descriptor, const char *name,
		const struct state_filter *filter, char **reason)
{
	struct {
		char magic[sizeof(STATE_MAGIC) - 1];
		uint32_t version;
	} head;
	if (pread(descriptor, &head, sizeof(head), 0) != sizeof(head) ||
	    memcmp(head.magic, STATE_MAGIC, sizeof(head.magic)) != 0)
		return LOG_NOT_OURS;
	if (head.version > STATE_VERSION) {
		*reason = cli_format(
			"this state file has the newer version %u, and this vrampool reads version %d; upgrade vrampool",
			head.version, STATE_VERSION);
		return LOG_FAILED;
	}

	/* Once it is known to be dead, what we read can no longer change. */
	enum ending ending = ending_of(descriptor);
	struct state_file *file = cli_zeroed(1, sizeof(*file));
	bool is_whole = copy_file(descriptor, file) && is_plausible(file);
	bool has_just_exited = ending == ENDING_KILLED &&
			       access(name, F_OK) != 0 &&
			       strcmp(name, "-") != 0;
	if (ending == ENDING_KILLED && file->has_exited)
		ending = ENDING_EXITED;
	if (!is_whole)
		*reason = cli_format("this state file is cut off or damaged");
	else if (!has_just_exited)
		add_file(history, file, name, ending, owner_of(descriptor),
			 filter);
	free(file);
	return is_whole ? LOG_READ : LOG_UNUSABLE;
}

static int
has_state_extension(const struct dirent *entry)
{
	const char *extension = strrchr(entry->d_name, '.');
	return extension && strcmp(extension, STATE_EXTENSION) == 0;
}

static void
read_member(struct history *history, const char *path,
	    const struct state_filter *filter)
{
	int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	char *reason = NULL;

	if (descriptor >= 0) {
		state_file_read(history, descriptor, path, filter, &reason);
		close(descriptor);
	} else if (errno != ENOENT) {
		reason = cli_format("cannot read: %s", strerror(errno));
	}
	/* A search for certain processes has no business with the others. */
	if (reason && !filter->run && !filter->only_known)
		cli_say("warning: %s: %s", path, reason);
	free(reason);
}

int
state_folder_read(struct history *history, const char *folder,
		  const struct state_filter *filter)
{
	struct dirent **entries;
	int count = scandir(folder, &entries, has_state_extension, alphasort);
	if (count < 0)
		return errno;

	for (int i = 0; i < count; i++) {
		char *path = cli_format("%s/%s", folder, entries[i]->d_name);
		read_member(history, path, filter);
		free(path);
		free(entries[i]);
	}
	free(entries);
	return 0;
}

char *
state_folder_in_use(void)
{
	const char *setting = getenv("POOL_STATE_DIR");
	char path[PATH_MAX] = "";

	if (setting && !parse_trim(setting, path, sizeof(path)))
		errno = ENAMETOOLONG;
	else if (*path || (errno = state_folder_open(NULL, path)) == 0)
		return cli_format("%s", path);
	return NULL;
}

enum cli_status
state_folders_read(struct history *history, char **folders,
		   const struct state_filter *filter)
{
	if (!*folders) {
		char *folder = state_folder_in_use();
		int error = folder ? state_folder_read(history, folder, filter)
				   : errno;
		/* The first job makes the folder. */
		bool is_read = error == 0 || error == ENOENT;
		if (!is_read)
			cli_say("cannot read the state folder %s: %s",
				folder ? folder : "of this user",
				strerror(error));
		free(folder);
		return is_read ? CLI_OK : CLI_BAD_INPUT;
	}
	for (; *folders; folders++) {
		int error = state_folder_read(history, *folders, filter);
		if (error) {
			cli_say("cannot read the state folder %s: %s", *folders,
				strerror(error));
			return CLI_BAD_INPUT;
		}
	}
	return CLI_OK;
}

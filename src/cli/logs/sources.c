#include "cli/logs/sources.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/logs/state_file.h"

#define MAX_FOLDER_DEPTH 8

struct walk {
	struct history *history;
	struct hash seen; /* Of owned links, by device and inode. */
	size_t files_read;
	size_t unusable_count;
	char *first_unusable; /* Owned: a path, and the reason. */
};

static bool
is_first_visit(struct walk *walk, int descriptor)
{
	struct stat status;
	if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode))
		return true;

	uint64_t key = status.st_ino ^ (uint64_t)status.st_dev << 40;
	if (hash_find(&walk->seen, key))
		return false;
	hash_insert(&walk->seen, cli_zeroed(1, sizeof(struct hash_link)), key);
	return true;
}

static enum log_verdict
read_either(struct walk *walk, const char *path, char **reason)
{
	int descriptor = strcmp(path, "-") == 0
				 ? dup(STDIN_FILENO)
				 : open(path, O_RDONLY | O_CLOEXEC);
	if (descriptor < 0) {
		*reason = cli_format("cannot read: %s", strerror(errno));
		return LOG_UNUSABLE;
	}

	enum log_verdict verdict = LOG_READ;
	if (is_first_visit(walk, descriptor))
		verdict = state_file_read(walk->history, descriptor, path,
					  &(struct state_filter){0}, reason);
	if (verdict == LOG_NOT_OURS)
		verdict =
			log_file_read(walk->history, descriptor, path, reason);
	close(descriptor);
	return verdict;
}

/* A folder may hold anything, but a file that is named must be ours. */
static bool
read_file(struct walk *walk, const char *path, bool is_named)
{
	char *reason = NULL;
	enum log_verdict verdict = read_either(walk, path, &reason);
	bool has_failed =
		is_named ? verdict != LOG_READ : verdict == LOG_FAILED;

	walk->files_read += verdict == LOG_READ;
	if (has_failed)
		cli_say("%s: %s", path, reason);
	else if (verdict == LOG_UNUSABLE && walk->unusable_count++ == 0)
		walk->first_unusable = cli_format("%s: %s", path, reason);
	free(reason);
	if (walk->history->is_full)
		cli_say("%s: a report takes at most %d processes and devices",
			path, HISTORY_LIMIT);
	return !has_failed && !walk->history->is_full;
}

static int
is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

/* NOLINTBEGIN(misc-no-recursion): MAX_FOLDER_DEPTH bounds it. */
static bool
read_folder(struct walk *walk, const char *folder, int depth)
{
	struct dirent **entries;
	int count = scandir(folder, &entries, is_visible, versionsort);
	if (count < 0) {
		cli_say("%s%s: cannot read: %s", depth ? "warning: " : "",
			folder, strerror(errno));
		return depth > 0;
	}

	bool is_read = true;
	bool has_slash = folder[strlen(folder) - 1] == '/';
	for (int i = 0; i < count; i++) {
		char *path = cli_format("%s%s%s", folder, has_slash ? "" : "/",
					entries[i]->d_name);
		struct stat status;
		if (is_read && depth < MAX_FOLDER_DEPTH &&
		    lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
			is_read = read_folder(walk, path, depth + 1);
		else if (is_read && stat(path, &status) == 0 &&
			 S_ISREG(status.st_mode))
			is_read = read_file(walk, path, false);
		free(path);
		free(entries[i]);
	}
	free(entries);
	return is_read;
}
/* NOLINTEND(misc-no-recursion) */

static bool
read_path(struct walk *walk, const char *path)
{
	struct stat status;
	if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
		return read_file(walk, path, true);

	walk->files_read = 0;
	walk->unusable_count = 0;
	bool is_read = read_folder(walk, path, 0);
	const char *label = walk->files_read ? "warning: " : "";
	if (is_read && walk->unusable_count > 1)
		cli_say("%s%s (%zu files were skipped)", label,
			walk->first_unusable, walk->unusable_count);
	else if (is_read && walk->unusable_count == 1)
		cli_say("%s%s", label, walk->first_unusable);
	else if (is_read && walk->files_read == 0)
		cli_say("%s: this folder holds no vrampool log or state file",
			path);
	free(walk->first_unusable);
	walk->first_unusable = NULL;
	return is_read && walk->files_read > 0;
}

static void
complete_from_state(struct history *history)
{
	size_t i = 0;
	while (i < history->process_count &&
	       history->processes[i]->ending != ENDING_UNKNOWN)
		i++;

	char *folder =
		i < history->process_count ? state_folder_in_use() : NULL;
	if (folder)
		state_folder_read(history, folder,
				  &(struct state_filter){.only_known = true});
	free(folder);
}

enum cli_status
sources_read(struct history *history, const char *const *paths)
{
	struct walk walk = {.history = history};
	bool is_read = true;

	for (; *paths && is_read; paths++)
		is_read = read_path(&walk, *paths);
	hash_free_members(&walk.seen);
	if (is_read)
		complete_from_state(history);
	return is_read ? CLI_OK : CLI_BAD_INPUT;
}

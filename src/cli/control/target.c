#include "cli/control/target.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/state_folder.h"
#include "cli/control/process.h"
#include "cli/logs/state_file.h"

/* A job makes a state file that was removed again at its next tick. */
#define RESTORE_LIMIT_MS 3000

/* What a file with the pid in its name is. The best of them counts. */
enum finding {
	FOUND_NOTHING,
	FOUND_ELSEWHERE, /* Its process has that pid on another host. */
	FOUND_OTHER_USERS,
	FOUND_OLD, /* Of a release that takes no requests. */
	FOUND_JOB,
};

struct search {
	enum finding finding;
	char host[sizeof(((struct state_file *)0)->host)];
	int error; /* In reading the folder. */
};

static bool
is_locked(int descriptor)
{
	if (flock(descriptor, LOCK_SH | LOCK_NB) != 0)
		return errno == EWOULDBLOCK;
	flock(descriptor, LOCK_UN);
	return false;
}

static enum finding
examine(int descriptor, int pid, struct state_file *copy)
{
	struct stat status;
	if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) ||
	    pread(descriptor, copy, sizeof(*copy), 0) != sizeof(*copy) ||
	    memcmp(copy->magic, STATE_MAGIC, sizeof(copy->magic)) != 0 ||
	    copy->version != STATE_VERSION || copy->pid != pid ||
	    !is_locked(descriptor))
		return FOUND_NOTHING;
	if (!control_shares_pids(copy))
		return FOUND_ELSEWHERE;
	if (status.st_uid != geteuid())
		return FOUND_OTHER_USERS;
	return copy->pid_scope ? FOUND_JOB : FOUND_OLD;
}

static void
consider(struct target *target, const char *folder, const char *name,
	 struct search *search)
{
	char *path = cli_format("%s/%s", folder, name);
	int descriptor =
		open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	struct state_file *copy = cli_zeroed(1, sizeof(*copy));
	enum finding finding = descriptor >= 0
				       ? examine(descriptor, target->pid, copy)
			       : errno == EACCES ? FOUND_OTHER_USERS
						 : FOUND_NOTHING;
	if (finding > search->finding) {
		search->finding = finding;
		memcpy(search->host, copy->host, sizeof(search->host) - 1);
	}
	free(copy);
	if (finding == FOUND_JOB) {
		target->folder = cli_format("%s", folder);
		target->path = path;
		target->descriptor = descriptor;
		return;
	}
	if (descriptor >= 0)
		close(descriptor);
	free(path);
}

static void
search_folder(struct target *target, const char *folder, struct search *search)
{
	if (!folder || search->finding == FOUND_JOB)
		return;
	DIR *entries = opendir(folder);
	search->error = entries ? 0 : errno;
	if (!entries)
		return;
	char *start = cli_format("%d-", target->pid);
	for (struct dirent *entry;
	     search->finding != FOUND_JOB && (entry = readdir(entries));) {
		const char *extension = strrchr(entry->d_name, '.');
		if (strncmp(entry->d_name, start, strlen(start)) == 0 &&
		    extension && strcmp(extension, STATE_EXTENSION) == 0)
			consider(target, folder, entry->d_name, search);
	}
	free(start);
	closedir(entries);
}

static bool
is_same_folder(const char *one, const char *other)
{
	char *real = realpath(one, NULL);
	bool is_same = strcmp(real ? real : one, other) == 0;
	free(real);
	return is_same;
}

/* Whether the job has mapped a file where we look, so that it should show. */
static bool
is_file_due(const struct target *target, const struct process_maps *maps)
{
	return maps->state_folder &&
	       (!target->named_folder ||
		is_same_folder(target->named_folder, maps->state_folder));
}

static char *
describe_absence(const struct target *target, const struct process_maps *maps,
		 const struct search *search)
{
	if (is_file_due(target, maps))
		return cli_format(
			"its state file is gone from %s, or is damaged",
			maps->state_folder);
	if (maps->state_folder)
		return cli_format("its state file is in %s, not in %s",
				  maps->state_folder, target->named_folder);
	if (maps->has_library)
		return cli_format(
			"it has not used CUDA, has POOL_DISABLE set, or could not make a state file");
	if (maps->is_known)
		return cli_format(
			"it does not run with vrampool; 'vrampool top' lists the processes that do");
	if (search->error && search->error != ENOENT)
		return cli_format("the state folder cannot be read (%s)",
				  strerror(search->error));
	return cli_format(
		"the state folder has no file of it; name its POOL_STATE_DIR with --state-dir");
}

static bool
judge(const struct target *target, const struct process_maps *maps,
      const struct search *search, struct outcome *outcome)
{
	struct process_status status = process_read_status(target->pid);
	if (search->finding == FOUND_ELSEWHERE)
		return outcome_fail(
			outcome, CLI_UNAVAILABLE,
			cli_format(
				"the job with that pid runs on another host or in another container (%s); give the command there",
				search->host));
	if (!status.is_alive)
		return outcome_fail(outcome, CLI_UNAVAILABLE,
				    cli_format("there is no such process"));
	if (search->finding == FOUND_OTHER_USERS ||
	    (status.user >= 0 && status.user != geteuid()))
		return outcome_fail(
			outcome, CLI_NOT_PERMITTED,
			cli_format(
				"it or its state file belongs to another user"));
	if (search->finding == FOUND_OLD)
		return outcome_fail(
			outcome, CLI_UNAVAILABLE,
			cli_format(
				"it runs an older vrampool, which takes no requests"));
	return search->finding == FOUND_JOB ||
	       outcome_fail(outcome, CLI_UNAVAILABLE,
			    describe_absence(target, maps, search));
}

static bool
map_file(struct target *target, struct outcome *outcome)
{
	void *mapping =
		mmap(NULL, sizeof(*target->file), PROT_READ | PROT_WRITE,
		     MAP_SHARED, target->descriptor, 0);
	if (mapping == MAP_FAILED)
		return outcome_fail(outcome, CLI_SYSTEM,
				    cli_format("%s cannot be mapped (%s)",
					       target->path, strerror(errno)));
	target->file = mapping;
	return true;
}

bool
target_open(struct target *target, struct outcome *outcome)
{
	struct process_maps maps = process_read_maps(target->pid);
	char *usual = target->named_folder ? NULL : state_folder_in_use();
	struct backoff backoff = {.limit_ms = RESTORE_LIMIT_MS};
	struct search search;
	do {
		search = (struct search){0};
		search_folder(target,
			      target->named_folder ? target->named_folder
						   : maps.state_folder,
			      &search);
		search_folder(target, usual, &search);
	} while (search.finding == FOUND_NOTHING &&
		 is_file_due(target, &maps) &&
		 process_read_status(target->pid).is_alive &&
		 backoff_sleep(&backoff));

	bool is_open = judge(target, &maps, &search, outcome) &&
		       map_file(target, outcome);
	if (!is_open)
		target_close(target);
	free(usual);
	free(maps.state_folder);
	return is_open;
}

void
target_close(struct target *target)
{
	if (target->file)
		munmap(target->file, sizeof(*target->file));
	if (target->path)
		close(target->descriptor);
	free(target->path);
	free(target->folder);
	target->file = NULL;
	target->path = target->folder = NULL;
}

bool
target_is_in_use(const struct target *target)
{
	return is_locked(target->descriptor);
}

void
target_ring(const struct target *target)
{
	char *path = cli_format("%s/" STATE_BELL_NAME, target->folder);
	int descriptor =
		open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	free(path);
	if (descriptor < 0)
		return;
	void *word = mmap(NULL, sizeof(uint32_t), PROT_READ, MAP_SHARED,
			  descriptor, 0);
	close(descriptor);
	if (word == MAP_FAILED)
		return;
	syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
	munmap(word, sizeof(uint32_t));
}

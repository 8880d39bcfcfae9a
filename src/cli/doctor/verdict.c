#include "cli/doctor/verdict.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/state_folder.h"
#include "cli/logs/state_file.h"
#include "cli/util/atomic_file.h"

/* A feature that jobs use or not by the doctor's word. */
static const struct subject {
	const char *group;
	const char *name; /* A plural. */
	const char *failed_file;
	const char *passed_file; /* NULL where jobs need not know. */
	const char *file_text;
	const char *instead; /* What jobs do after a failure, */
	const char *setting; /* and what has the same effect. */
} subjects[] = {
	{CHECKS_VIEWS_GROUP, "views", VERDICT_NO_VIEWS, NULL,
	 "moves pages on this card instead of building\nviews",
	 "move pages instead", "POOL_VMM_VIEWS=0"},
	{CHECKS_SPILL_GROUP, "host pages", VERDICT_NO_SPILL,
	 VERDICT_SPILL_WORKS, "ignores POOL_SPILL on this\ncard", "not spill",
	 "POOL_SPILL=0"},
};

static bool
is_of(const char *group, size_t index)
{
	return strcmp(checks[index].group, group) == 0;
}

static bool
lacks_features(size_t index, const struct outcome *outcome)
{
	return outcome->card.is_known &&
	       checks[index].needs & ~outcome->card.features;
}

enum verdict
verdict_on(const char *group, const struct outcome *outcomes)
{
	bool has_passed = false;
	bool has_gap = false;
	for (size_t i = 0; i < check_count; i++) {
		if (!is_of(group, i) || lacks_features(i, &outcomes[i]))
			continue;
		if (outcomes[i].verdict == VERDICT_FAILED)
			return VERDICT_FAILED;
		has_passed |= outcomes[i].verdict == VERDICT_PASSED;
		has_gap |= outcomes[i].verdict != VERDICT_PASSED;
	}
	return has_passed && !has_gap ? VERDICT_PASSED : VERDICT_SKIPPED;
}

/* Others may share the folder, and a link there is not followed. */
static bool
open_file(struct atomic_file *file, const char *path)
{
	struct stat status;
	if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
		unlink(path);
	return atomic_file_open(file, path);
}

/* The library looks only for the name. The text is for whoever finds it. */
static bool
write_failure(const struct subject *subject, const char *path,
	      const struct outcome *outcomes)
{
	struct atomic_file file;
	if (!open_file(&file, path))
		return false;
	fprintf(file.stream,
		"While this file exists, vrampool %s. These checks of vrampool doctor failed:\n",
		subject->file_text);
	for (size_t i = 0; i < check_count; i++)
		if (is_of(subject->group, i) &&
		    outcomes[i].verdict == VERDICT_FAILED)
			fprintf(file.stream, "  %s\n", checks[i].id);
	return atomic_file_close(&file);
}

static bool
find_path(const struct card_facts *card, const char *verdict, bool makes_folder,
	  char path[PATH_MAX])
{
	char *setting = state_folder_in_use();
	int error = setting ? 0 : errno;
	char folder[PATH_MAX];
	if (setting && makes_folder)
		error = state_folder_open(setting, folder);
	if (!error && !state_folder_verdict_path(
			      makes_folder ? folder : setting, card->uuid,
			      card->driver_version, verdict, path))
		error = ENAMETOOLONG;
	if (error && makes_folder)
		cli_say("cannot use the state folder %s: %s",
			setting ? setting : "of this user", strerror(error));
	free(setting);
	return !error;
}

static void
forbid(const struct subject *subject, const struct outcome *outcomes,
       const struct card_facts *card)
{
	char path[PATH_MAX];
	if (subject->passed_file &&
	    find_path(card, subject->passed_file, false, path))
		unlink(path);
	if (!*card->uuid)
		cli_say("the driver gives no UUID for this card");
	if (*card->uuid && find_path(card, subject->failed_file, true, path) &&
	    write_failure(subject, path, outcomes))
		cli_say("%s failed their checks, so jobs with this state folder will %s, as long as %s exists; set %s to keep that after a restart, and for other users and machines",
			subject->name, subject->instead, path,
			subject->setting);
	else
		cli_say("%s failed their checks, and jobs cannot be told so; set %s for them",
			subject->name, subject->setting);
}

static void
note_pass(const struct subject *subject, const struct card_facts *card)
{
	char path[PATH_MAX];
	struct atomic_file file;
	if (!*card->uuid ||
	    !find_path(card, subject->passed_file, true, path) ||
	    !open_file(&file, path))
		return;
	fprintf(file.stream,
		"On this card and driver, %s passed the checks of vrampool doctor.\n",
		subject->name);
	atomic_file_close(&file);
}

static void
allow(const struct subject *subject, const struct card_facts *card)
{
	char path[PATH_MAX];
	if (subject->passed_file)
		note_pass(subject, card);
	if (!find_path(card, subject->failed_file, false, path) ||
	    access(path, F_OK) != 0)
		return;
	if (unlink(path) == 0)
		cli_say("%s now pass their checks, so %s has been removed",
			subject->name, path);
	else
		cli_say("%s now pass their checks, but %s cannot be removed: %s",
			subject->name, path, strerror(errno));
}

void
verdict_save(const struct outcome *outcomes, const struct card_facts *card)
{
	for (size_t i = 0; i < sizeof(subjects) / sizeof(*subjects); i++) {
		enum verdict verdict = verdict_on(subjects[i].group, outcomes);
		if (verdict == VERDICT_FAILED)
			forbid(&subjects[i], outcomes, card);
		else if (verdict == VERDICT_PASSED)
			allow(&subjects[i], card);
	}
}

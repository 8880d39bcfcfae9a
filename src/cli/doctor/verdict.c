#include "cli/doctor/verdict.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/state_folder.h"
#include "cli/logs/state_file.h"
#include "cli/util/atomic_file.h"

static bool
is_of_views(size_t index)
{
	return strcmp(checks[index].group, CHECKS_VIEWS_GROUP) == 0;
}

static bool
lacks_features(size_t index, const struct outcome *outcome)
{
	return outcome->card.is_known &&
	       checks[index].needs & ~outcome->card.features;
}

enum verdict
verdict_on_views(const struct outcome *outcomes)
{
	bool has_passed = false;
	bool has_gap = false;
	for (size_t i = 0; i < check_count; i++) {
		if (!is_of_views(i) || lacks_features(i, &outcomes[i]))
			continue;
		if (outcomes[i].verdict == VERDICT_FAILED)
			return VERDICT_FAILED;
		has_passed |= outcomes[i].verdict == VERDICT_PASSED;
		has_gap |= outcomes[i].verdict != VERDICT_PASSED;
	}
	return has_passed && !has_gap ? VERDICT_PASSED : VERDICT_SKIPPED;
}

/* The library looks only for the name. The text is for whoever finds it. */
static bool
write_file(const char *path, const struct outcome *outcomes)
{
	/* Others may share the folder, and a link there is not followed. */
	struct stat status;
	if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
		unlink(path);
	struct atomic_file file;
	if (!atomic_file_open(&file, path))
		return false;
	fputs("While this file exists, vrampool moves pages on this card instead of building\n"
	      "views. These checks of vrampool doctor failed:\n",
	      file.stream);
	for (size_t i = 0; i < check_count; i++)
		if (is_of_views(i) && outcomes[i].verdict == VERDICT_FAILED)
			fprintf(file.stream, "  %s\n", checks[i].id);
	return atomic_file_close(&file);
}

static bool
find_path(const struct card_facts *card, bool makes_folder, char path[PATH_MAX])
{
	char *setting = state_folder_in_use();
	int error = setting ? 0 : errno;
	char folder[PATH_MAX];
	if (setting && makes_folder)
		error = state_folder_open(setting, folder);
	if (!error &&
	    !state_folder_no_views_path(makes_folder ? folder : setting,
					card->uuid, card->driver_version, path))
		error = ENAMETOOLONG;
	if (error && makes_folder)
		cli_say("cannot use the state folder %s: %s",
			setting ? setting : "of this user", strerror(error));
	free(setting);
	return !error;
}

static void
forbid_views(const struct outcome *outcomes, const struct card_facts *card)
{
	char path[PATH_MAX];
	if (!*card->uuid)
		cli_say("the driver gives no UUID for this card");
	if (*card->uuid && find_path(card, true, path) &&
	    write_file(path, outcomes))
		cli_say("views failed their checks, so jobs with this state folder will move pages instead, as long as %s exists; set POOL_VMM_VIEWS=0 to keep that after a restart, and for other users and machines",
			path);
	else
		cli_say("views failed their checks, and jobs cannot be told so; set POOL_VMM_VIEWS=0 for them");
}

static void
allow_views(const struct card_facts *card)
{
	char path[PATH_MAX];
	if (!find_path(card, false, path) || access(path, F_OK) != 0)
		return;
	if (unlink(path) == 0)
		cli_say("views now pass their checks, so %s has been removed",
			path);
	else
		cli_say("views now pass their checks, but %s cannot be removed: %s",
			path, strerror(errno));
}

void
verdict_save(const struct outcome *outcomes, const struct card_facts *card)
{
	enum verdict verdict = verdict_on_views(outcomes);
	if (verdict == VERDICT_FAILED)
		forbid_views(outcomes, card);
	else if (verdict == VERDICT_PASSED)
		allow_views(card);
}

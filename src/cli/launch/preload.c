#include "cli/launch/preload.h"

#include <errno.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/parse.h"
#include "base/units.h"

#define MIN_CARD_BYTES (2 * MIB)

/*
 * A build has a runtime for each major version whose headers it found.
 *
 * The driver and NVML are found through LD_LIBRARY_PATH, as no wheel carries
 * them. Their symbols have no versions, so a preloaded driver would capture the
 * calls that TensorFlow makes to its own stubs, and those would miss the pool.
 */
static const char *const simulator_libraries[] = {
	"libcudart.so.13", "libcudart.so.12",   "libcublas.so.13",
	"libcublas.so.12", "libcublasLt.so.13", "libcublasLt.so.12",
	"libnvrtc.so.13",  "libnvrtc.so.12",    "libcudnn.so.9",
	"libnccl.so.2",
};

static bool
parse_cards(struct preload_choice *choice, const char *text)
{
	char list[1024];
	if (!parse_trim(text, list, sizeof(list)))
		return false;

	for (char *rest = list, *size; (size = strsep(&rest, ","));) {
		uint64_t bytes;
		if (choice->card_count == PRELOAD_MAX_CARDS ||
		    !parse_bytes(size, &bytes) || bytes < MIN_CARD_BYTES)
			return false;
		choice->card_bytes[choice->card_count++] = bytes;
	}
	return true;
}

enum cli_status
preload_choose(struct preload_choice *choice, const char *simulate,
	       const char *no_pool)
{
	*choice = (struct preload_choice){.pool = !no_pool};
	if (simulate && !parse_cards(choice, simulate)) {
		cli_say("--simulate \"%s\" is not valid; expected up to %d card sizes of at least 2M, such as 24G or 24G,80G",
			simulate, PRELOAD_MAX_CARDS);
		return CLI_BAD_SETTING;
	}

	/* The library checks only at the first CUDA call, maybe hours in. */
	struct options options;
	char error[512];
	if (choice->pool &&
	    !options_load(&options, getenv, error, sizeof(error)) &&
	    !options.disable) {
		cli_say("%s", error);
		return CLI_BAD_SETTING;
	}
	return CLI_OK;
}

static bool
make_scratch(struct preload *preload)
{
	/* The path has to outlast a job's chdir, and may go in LD_PRELOAD. */
	const char *parent = getenv("TMPDIR");
	if (!parent || *parent != '/' || strpbrk(parent, LOADER_SPECIALS))
		parent = "/tmp";

	char *scratch = cli_format("%s/vrampool-XXXXXX", parent);
	if (!mkdtemp(scratch)) {
		cli_say("cannot make a folder in %s: %s", parent,
			strerror(errno));
		free(scratch);
		return false;
	}
	preload->scratch = scratch;
	return true;
}

/* Gives the libraries' folder another name, one that the loader can take. */
static bool
link_folder(struct preload *preload)
{
	char *link = cli_format("%s/libraries", preload->scratch);
	bool linked = symlink(preload->libraries.folder, link) == 0;

	if (!linked)
		cli_say("cannot make the link %s: %s", link, strerror(errno));
	free(preload->libraries.folder);
	preload->libraries.folder = link;
	return linked;
}

static enum cli_status
locate(struct preload *preload)
{
	bool simulated = preload->choice->card_count > 0;

	enum cli_status status = libraries_find(
		&preload->libraries, preload->choice->pool, simulated);
	if (status != CLI_OK)
		return status;

	bool needs_link =
		strpbrk(preload->libraries.folder, LOADER_SPECIALS) != NULL;
	if ((simulated || needs_link) && !make_scratch(preload))
		return CLI_SYSTEM;
	return !needs_link || link_folder(preload) ? CLI_OK : CLI_SYSTEM;
}

enum cli_status
preload_prepare(struct preload *preload, const struct preload_choice *choice)
{
	*preload = (struct preload){.choice = choice};

	enum cli_status status = locate(preload);
	if (status != CLI_OK)
		preload_clean_up(preload);
	return status;
}

/* Takes `item` over. `list` may be NULL, and is owned by the caller. */
static void
append(char **list, char separator, char *item)
{
	if (*list) {
		char *longer = cli_format("%s%c%s", *list, separator, item);
		free(*list);
		free(item);
		item = longer;
	}
	*list = item;
}

/* Appends the user's preloads that are CUDA itself, or those that are not. */
static void
append_inherited(char **list, bool cuda)
{
	const char *inherited = getenv("LD_PRELOAD");
	char *copy = cli_format("%s", inherited ? inherited : "");

	for (char *rest = copy, *path; (path = strsep(&rest, " :"));) {
		const char *name = basename(path);
		bool is_cuda = strstr(name, "libcuda.so") == name ||
			       strstr(name, "libcudart.so") == name;
		if (*path && strcmp(name, POOL_LIBRARY) != 0 && is_cuda == cuda)
			append(list, ':', cli_format("%s", path));
	}
	free(copy);
}

/*
 * The user's preloads stay first, as a sanitizer's runtime must be. Only CUDA's
 * own libraries go behind ours, or direct calls would bypass the pool. The
 * stand-ins are preloaded because a DT_RPATH outranks LD_LIBRARY_PATH.
 */
static void
export_preloads(const struct preload *preload)
{
	size_t stand_ins = preload->choice->card_count > 0
				   ? sizeof(simulator_libraries) /
					     sizeof(*simulator_libraries)
				   : 0;
	char *list = NULL;

	append_inherited(&list, false);
	if (preload->choice->pool)
		append(&list, ':',
		       cli_format("%s/" POOL_LIBRARY,
				  preload->libraries.folder));
	for (size_t i = 0; i < stand_ins; i++) {
		char *path = libraries_simulator_path(&preload->libraries,
						      simulator_libraries[i]);
		if (access(path, R_OK) == 0)
			append(&list, ':', path);
		else
			free(path);
	}
	append_inherited(&list, true);
	cli_set_variable("LD_PRELOAD", list);
	free(list);
}

static void
export_cards(const struct preload *preload)
{
	const struct preload_choice *choice = preload->choice;
	char *cards = NULL;

	for (int i = 0; i < choice->card_count; i++)
		append(&cards, ',',
		       cli_format("%" PRIu64, choice->card_bytes[i]));
	cli_set_variable("SIMGPU_CARDS", cards);
	cli_set_variable("SIMGPU_STATE", preload->scratch);
	free(cards);

	char *folders = cli_format("%s/%s", preload->libraries.folder,
				   preload->libraries.simulator);
	const char *inherited = getenv("LD_LIBRARY_PATH");
	/* An empty entry would mean the current folder. */
	if (inherited && *inherited)
		append(&folders, ':', cli_format("%s", inherited));
	cli_set_variable("LD_LIBRARY_PATH", folders);
	free(folders);
}

/*
 * XLA builds graphs node by node, which the simulated GPU cannot do, and would
 * time kernels that do not run. Later flags win, so the user's come last.
 */
static void
export_xla_flags(void)
{
	const char *inherited = getenv("XLA_FLAGS");
	/* Anything else names a file of flags. */
	if (inherited && *inherited && inherited[strspn(inherited, " ")] != '-')
		return;
	char *flags = cli_format(
		"--xla_gpu_enable_command_buffer= --xla_gpu_autotune_level=0 %s",
		inherited ? inherited : "");
	cli_set_variable("XLA_FLAGS", flags);
	free(flags);
}

void
preload_export(const struct preload *preload)
{
	export_preloads(preload);
	if (preload->choice->card_count > 0) {
		export_cards(preload);
		export_xla_flags();
	}
}

static int
remove_entry(const char *path, const struct stat *status, int type,
	     struct FTW *position)
{
	(void)status;
	(void)type;
	(void)position;
	if (remove(path) != 0)
		cli_say("cannot remove %s: %s", path, strerror(errno));
	return 0;
}

void
preload_clean_up(struct preload *preload)
{
	/* FTW_PHYS keeps us from following the link to the libraries. */
	if (preload->scratch)
		nftw(preload->scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	free(preload->scratch);
	free(preload->libraries.folder);
	*preload = (struct preload){0};
}

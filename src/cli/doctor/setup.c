/* Whether the preload and the cap are in effect, in the environment as given.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/elf.h"
#include "cli/doctor/fixture.h"

static struct options
read_options(void)
{
	struct options options;
	char error[512];
	if (!options_load(&options, getenv, error, sizeof(error)) &&
	    !options.disable)
		fail_check("%s", error);
	return options;
}

static bool
sets_cap(const struct options *options)
{
	return options->fraction > 0 || limits_are_set(&options->limit) ||
	       limits_are_set(&options->group_limit);
}

enum verdict
setup_preload(void)
{
	struct options options = read_options();
	const char *(*version)(void) = dlsym(RTLD_DEFAULT, "vrampool_version");
	const char *preloads = getenv("LD_PRELOAD");
	enum verdict if_absent =
		sets_cap(&options) ? VERDICT_FAILED : VERDICT_NOTED;

	if (version && options.disable)
		return conclude(if_absent,
				"not in effect: POOL_DISABLE is set");
	if (version)
		return conclude(VERDICT_PASSED, "vrampool %s is in effect",
				version());
	if (preloads && strstr(preloads, "vram"))
		return conclude(
			VERDICT_FAILED,
			"not in effect: LD_PRELOAD names it, but it was not loaded; check the path");
	return conclude(
		if_absent,
		"not in effect: LD_PRELOAD does not name libvrampool.so; start jobs with 'vrampool run'");
}

enum verdict
setup_cap(void)
{
	struct options options = read_options();
	CUresult (*unhooked)(size_t *, CUdevice) =
		elf_symbol("libcuda.so.1", "cuDeviceTotalMem_v2");
	size_t total_bytes;
	if (!unhooked || unhooked(&total_bytes, card.ordinal) != CUDA_SUCCESS)
		return conclude(VERDICT_SKIPPED,
				"the driver does not give the card's size");
	uint64_t cap_bytes =
		options_cap_bytes(&options, card.ordinal, total_bytes);
	uint64_t seen_bytes = card.facts.total_bytes;
	if (cap_bytes >= total_bytes && seen_bytes == total_bytes)
		return conclude(VERDICT_NOTED,
				"none is set: a job may take all %s",
				units_bytes(total_bytes).text);
	if (seen_bytes > cap_bytes)
		return conclude(VERDICT_FAILED,
				"not in effect: %s is set, but a job sees %s",
				units_bytes(cap_bytes).text,
				units_bytes(seen_bytes).text);

	/* The pool refuses this outright, so it takes nothing from the card. */
	CUdeviceptr block;
	if (card.cuMemAlloc(&block, seen_bytes + 1) != CUDA_ERROR_OUT_OF_MEMORY)
		return conclude(VERDICT_FAILED,
				"a request for more than %s was not refused",
				units_bytes(seen_bytes).text);
	return conclude(VERDICT_PASSED, "in effect: %s of %s; more is refused",
			units_bytes(seen_bytes).text,
			units_bytes(total_bytes).text);
}

enum verdict
setup_card(void)
{
	CUdeviceptr block = fixture_block(MIB);
	fixture_fill(block, MIB, 1);
	if (!fixture_holds(block, MIB, 1))
		return conclude(VERDICT_FAILED, "a fill does not read back");
	return conclude(VERDICT_PASSED, "device %d keeps what is written to it",
			card.ordinal);
}

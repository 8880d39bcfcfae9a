#include "cli/replay/figures.h"

#include <dlfcn.h>

#include "simgpu/simgpu.h"

/* The pool may be absent, as with --no-pool. */
static void
collect_pool_figures(struct play_result *result, uint32_t devices)
{
	__typeof__(vrampool_get_stats) *get_stats =
		(__typeof__(get_stats))dlsym(RTLD_DEFAULT,
					     "vrampool_get_stats");

	for (uint32_t i = 0; get_stats && i < devices; i++) {
		struct vrampool_stats *stats = &result->devices[i].stats;
		result->devices[i].pooled =
			get_stats((int)i, stats, sizeof(*stats)) == VRAMPOOL_OK;
	}
}

/* Asks the driver itself, since an outer `vrampool run` may be simulating. */
static __typeof__(simgpu_modelled_ns) *
find_cost_model(void)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
	return driver ? (__typeof__(simgpu_modelled_ns) *)dlsym(
				driver, "simgpu_modelled_ns")
		      : NULL;
}

bool
figures_are_simulated(void)
{
	return find_cost_model();
}

void
figures_collect(struct play_result *result, uint32_t devices)
{
	__typeof__(simgpu_modelled_ns) *modelled_ns = find_cost_model();

	collect_pool_figures(result, devices);
	result->modelled_ns = modelled_ns ? modelled_ns() : 0;
}

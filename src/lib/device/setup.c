#include "device/setup.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/elf.h"
#include "base/state_folder.h"
#include "budget/cap.h"
#include "budget/wakeup.h"
#include "common/config.h"
#include "driver/fence.h"
#include "driver/vmm.h"
#include "log/state_file.h"
#include "pool/spill.h"

/* The part of a cap that is less than a page cannot be used. */
#define LEAST_PAGES_PER_CAP 16

/* POOL_VMM_PAGE=auto aims at so many pages, within these sizes. */
#define AUTO_PAGES_PER_CAP 1000
#define AUTO_LEAST_PAGE_BYTES (2 * MIB)
#define AUTO_MOST_PAGE_BYTES (32 * MIB)

/* These register cudaMalloc memory in ways that mapped memory can fail. */
const char *const transport_libraries[] = {"libibverbs", "libmpi",    "libucp",
					   "libfabric",  "libgdrapi", NULL};

static struct mutex setup_lock = MUTEX(LOCK_TABLE);
/* Guarded by setup_lock. Empty while there is no usable one. */
static char state_folder[PATH_MAX];

static bool
has_device_without_peer_access(int ordinal)
{
	int count = 0;
	driver.device_count(&count);
	for (int other = 0; other < count; other++) {
		int can_access = 0;
		if (other != ordinal &&
		    (driver.device_can_access(&can_access, other, ordinal) !=
			     CUDA_SUCCESS ||
		     !can_access))
			return true;
	}
	return false;
}

static bool
vmm_suits_plain_calls(const struct device *device, const char *transport)
{
	if (settings.backing == BACKING_VMM || device->can_map)
		return true;
	if (transport)
		message(LEVEL_WARN,
			"device %d serves cudaMalloc from the driver backing, because %s is loaded",
			device->ordinal, transport);
	else
		message(LEVEL_WARN,
			"device %d serves cudaMalloc from the driver backing, because a visible device has no peer access to it",
			device->ordinal);
	return false;
}

/* A framework that we have switched from cudaMalloc did not ask for this. */
static bool
may_have_switched(const struct device *device)
{
	return device->pools_ordered &&
	       (settings.framework == MODE_TAKEOVER ||
		settings.growth_mode == GROWTH_ELASTIC);
}

static void
warn_of_ordered_memory(const struct device *device, const char *transport)
{
	struct pool_ordered_use use;
	pool_read_ordered_use(device->pool, &use);
	if (settings.framework == MODE_TAKEOVER || use.peak_used_bytes > 0)
		WARN_ONCE(
			"%s is loaded, and may fail to register the mapped memory that serves stream-ordered allocations; if transfers fail, set POOL_FRAMEWORK=cooperate",
			transport);
}

/* The power of two that is nearest to the aim, on a log scale. */
static uint64_t
auto_page_bytes(uint64_t cap_bytes)
{
	double aim_bytes = (double)cap_bytes / AUTO_PAGES_PER_CAP;
	uint64_t page_bytes = AUTO_LEAST_PAGE_BYTES;
	while (page_bytes < AUTO_MOST_PAGE_BYTES &&
	       aim_bytes > (double)page_bytes * M_SQRT2)
		page_bytes *= 2;
	return page_bytes;
}

static uint64_t
choose_page_bytes(const struct device *device)
{
	if (settings.vmm_page_bytes == VMM_PAGE_AUTO)
		return auto_page_bytes(device->budget.cap_bytes);
	uint64_t page_bytes = settings.vmm_page_bytes;
	while (page_bytes > 2 * MIB &&
	       device->budget.cap_bytes / page_bytes < LEAST_PAGES_PER_CAP)
		page_bytes /= 2;
	if (page_bytes < settings.vmm_page_bytes)
		message(LEVEL_WARN,
			"device %d uses pages of %s, because POOL_VMM_PAGE is too large for its cap of %s",
			device->ordinal, units_bytes(page_bytes).text,
			units_bytes(device->budget.cap_bytes).text);
	return page_bytes;
}

static void
choose_backing(struct device *device, const char *transport)
{
	device->pools_plain = settings.backing != BACKING_NONE;
	device->plain_arena = ARENA_DRIVER;
	device->floor_bytes =
		options_floor_bytes(&settings, device->budget.cap_bytes);
	device->can_map = !transport && vmm_is_supported(device->ordinal) &&
			  !has_device_without_peer_access(device->ordinal);
	bool is_auto = settings.backing == BACKING_AUTO;
	bool maps_plain = settings.backing == BACKING_VMM ||
			  (is_auto && (device->floor_bytes > 0 ||
				       settings.growth_mode == GROWTH_ELASTIC ||
				       options_move_live_pages(&settings)));
	if (maps_plain || (is_auto && settings.framework == MODE_TAKEOVER)) {
		const char *obstacle =
			pool_open_vmm(device->pool, choose_page_bytes(device));
		if (obstacle)
			message(LEVEL_WARN,
				"device %d uses the driver backing instead of vmm, because %s",
				device->ordinal, obstacle);
		device->pools_ordered = !obstacle;
		device->can_map &= !obstacle;
		if (!obstacle && maps_plain &&
		    vmm_suits_plain_calls(device, transport))
			device->plain_arena = ARENA_VMM;
	}
	pool_set_floor(device->pool, device->plain_arena, device->floor_bytes);
}

static struct device *
create(int ordinal, uint64_t total_bytes)
{
	struct device *device = calloc(1, sizeof(*device));
	if (!device)
		return NULL;
	device->ordinal = ordinal;
	device->limit_bytes = cap_limit_bytes(ordinal, total_bytes);
	budget_init(&device->budget, total_bytes, device->limit_bytes);
	device->burst.lock = (struct mutex)MUTEX(LOCK_LEAF);
	frameworks_init(&device->frameworks, ordinal);
	device->pool = pool_create(ordinal, &device->budget,
				   settings.free_mode == FREE_DEFERRED);
	if (!device->pool) {
		free(device);
		return NULL;
	}
	return device;
}

/* Ends the process with status 78 if a group's limit cannot be held. */
static void
join_neighbours(struct device *device)
{
	const char *group = settings.group;
	int error = 0;
	if (!*state_folder || *group) {
		error = state_folder_open(settings.state_dir, state_folder);
		if (error)
			*state_folder = '\0';
		else if (!device_first())
			wakeup_open(state_folder);
	}

	if (!*device->uuid && *group)
		config_refuse(
			"POOL_GROUP_LIMIT cannot be held: device %d has no UUID",
			device->ordinal);
	if (!error && *device->uuid)
		error = group_join(
			state_folder, device->uuid, group,
			options_group_limit_bytes(&settings, device->ordinal,
						  device->budget.total_bytes),
			&device->budget.neighbours);
	if (error && *group)
		config_refuse(
			"POOL_GROUP_LIMIT cannot be held: no ledger can be kept in POOL_STATE_DIR=\"%s\" (%s)",
			settings.state_dir, strerror(error));
}

/* Guarded by setup_lock. It is too long for a job's stack. */
static char verdict_path[PATH_MAX];

/* A test inside a job could fault it, so the doctor's word is taken. */
static bool
has_verdict(const struct device *device, const char *verdict)
{
	int version;
	return *state_folder && driver.get_version(&version) == CUDA_SUCCESS &&
	       state_folder_verdict_path(state_folder, device->uuid, version,
					 verdict, verdict_path) &&
	       access(verdict_path, F_OK) == 0;
}

static void
choose_views(struct device *device)
{
	if (settings.vmm_views == SWITCH_OFF) {
		pool_forbid_views(device->pool);
		message(LEVEL_DEBUG,
			"device %d moves pages instead of building views, because POOL_VMM_VIEWS is off",
			device->ordinal);
	} else if (settings.vmm_views == SWITCH_UNSET &&
		   has_verdict(device, VERDICT_NO_VIEWS)) {
		pool_forbid_views(device->pool);
		message(LEVEL_WARN,
			"device %d moves pages instead of building views, because they failed the checks of vrampool doctor on this card and driver; see %s",
			device->ordinal, verdict_path);
	}
}

static void
choose_spill(struct device *device)
{
	if (has_verdict(device, VERDICT_NO_SPILL)) {
		message(LEVEL_WARN,
			"device %d does not spill, because host pages failed the checks of vrampool doctor on this card and driver; see %s",
			device->ordinal, verdict_path);
		return;
	}
	const char *obstacle =
		device->pools_ordered
			? pool_allow_spill(
				  device->pool,
				  options_amount_bytes(
					  &settings.spill,
					  device->budget.cap_bytes),
				  has_verdict(device, VERDICT_SPILL_WORKS))
			: "it does not use the vmm backing";
	if (obstacle)
		message(LEVEL_WARN, "device %d does not spill, because %s",
			device->ordinal, obstacle);
}

static CUresult
add(int ordinal, uint64_t total_bytes, bool has_driver, struct device **out)
{
	const char *transport = elf_loaded_library(transport_libraries);
	mutex_lock(&setup_lock);
	struct device *device = device_find(ordinal);
	if (!device && (device = create(ordinal, total_bytes))) {
		if (has_driver) {
			driver_uuid(ordinal, device->uuid);
			choose_backing(device, transport);
			device->is_integrated =
				options_move_live_pages(&settings) &&
				driver_attribute(
					ordinal,
					CU_DEVICE_ATTRIBUTE_INTEGRATED);
		}
		join_neighbours(device);
		if (device->pools_ordered)
			choose_views(device);
		if (has_driver && options_allow_spill(&settings))
			choose_spill(device);
		if (settings.overhead.is_set)
			budget_set_overhead(&device->budget,
					    settings.overhead.bytes);
		device->counters = state_add_device(ordinal, device->uuid,
						    &device->budget);
		pool_publish_to(device->pool, device->counters);
		device_publish(device);
	}
	mutex_unlock(&setup_lock);
	if (device && transport && may_have_switched(device))
		warn_of_ordered_memory(device, transport);
	*out = this_thread.device = device;
	return device ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult
device_get(int ordinal, struct device **device)
{
	*device = device_find(ordinal);
	if (*device)
		return CUDA_SUCCESS;
	size_t total_bytes;
	CUresult result = driver.device_total(&total_bytes, ordinal);
	if (result != CUDA_SUCCESS)
		return result;
	if (settings.free_mode == FREE_DEFERRED && !fence_covers_contexts())
		WARN_ONCE(
			"POOL_FREE=deferred needs a driver for CUDA 12.5 or later; frees wait for the device");
	return add(ordinal, total_bytes, true, device);
}

CUresult
device_of_thread(struct stream_ref *stream, struct device **device)
{
	CUresult result = stream_ref_of_thread(stream);
	return result == CUDA_SUCCESS ? device_get(stream->device, device)
				      : result;
}

CUresult
device_get_without_driver(int ordinal, uint64_t total_bytes,
			  struct device **device)
{
	return add(ordinal, total_bytes, false, device);
}

void
device_await_setup(void)
{
	mutex_lock(&setup_lock);
	mutex_unlock(&setup_lock);
}

void
device_watch_libraries(void)
{
	static uint64_t seen_generation;
	static const char *transport;
	bool maps_plain = false;
	DEVICE_FOR_EACH (device)
		maps_plain |= device->plain_arena == ARENA_VMM;
	if (!transport && seen_generation != elf_generation()) {
		seen_generation = elf_generation();
		transport = elf_loaded_library(transport_libraries);
	}
	if (!transport)
		return;

	DEVICE_FOR_EACH (device) {
		device->can_map = false;
		if (may_have_switched(device))
			warn_of_ordered_memory(device, transport);
	}
	if (!maps_plain || settings.backing != BACKING_AUTO)
		return;
	/* It may register pages unseen, and would go on using moved ones. */
	bool was_paging = false;
	DEVICE_FOR_EACH (device)
		was_paging |= pool_stop_paging(device->pool);
	WARN_ONCE(
		"%s was loaded after cudaMalloc began to use the vmm backing%s; if transfers fail, set POOL_BACKING=driver",
		transport,
		was_paging ? ", so paging stops unless POOL_BACKING=vmm is set"
			   : "");
}

#include "device/device.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/elf.h"
#include "base/units.h"
#include "driver/fence.h"
#include "frameworks/monitor.h"
#include "log/state_file.h"
#include "process/lifecycle.h"
#include "reclaim/neighbours.h"
#include "stats/holders.h"

/* The part of a cap that is less than a page cannot be used. */
#define LEAST_PAGES_PER_CAP 16

/* These register cudaMalloc memory in ways that mapped memory can fail. */
static const char *const transport_libraries[] = {
	"libibverbs", "libmpi", "libucp", "libfabric", "libgdrapi", NULL};

static pthread_mutex_t setup_lock = PTHREAD_MUTEX_INITIALIZER;
static struct device *_Atomic devices; /* Written under setup_lock. */
_Thread_local struct device *device_recent;

struct device *
device_first(void)
{
	return devices;
}

struct device *
device_find(int ordinal)
{
	if (device_recent && device_recent->ordinal == ordinal)
		return device_recent;
	for (struct device *device = devices; device; device = device->next)
		if (device->ordinal == ordinal)
			return device_recent = device;
	return NULL;
}

struct device *
device_owning(uint64_t address)
{
	struct device *device = devices;
	while (device && !pool_owns(device->pool, address))
		device = device->next;
	return device;
}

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
vmm_suits_plain_calls(int ordinal, const char *transport)
{
	if (settings.backing == BACKING_VMM)
		return true;
	if (transport)
		message(LEVEL_WARN,
			"device %d serves cudaMalloc from the driver backing, because %s is loaded",
			ordinal, transport);
	else if (has_device_without_peer_access(ordinal))
		message(LEVEL_WARN,
			"device %d serves cudaMalloc from the driver backing, because a visible device has no peer access to it",
			ordinal);
	else
		return true;
	return false;
}

static uint64_t
choose_page_bytes(const struct device *device)
{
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
	bool is_auto = settings.backing == BACKING_AUTO;
	bool maps_plain = settings.backing == BACKING_VMM ||
			  (is_auto && device->floor_bytes > 0);
	if (maps_plain || (is_auto && settings.framework == MODE_TAKEOVER)) {
		const char *obstacle =
			pool_open_vmm(device->pool, choose_page_bytes(device));
		if (obstacle)
			message(LEVEL_WARN,
				"device %d uses the driver backing instead of vmm, because %s",
				device->ordinal, obstacle);
		device->pools_ordered = !obstacle;
		if (!obstacle && maps_plain &&
		    vmm_suits_plain_calls(device->ordinal, transport))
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
	budget_init(&device->budget, total_bytes,
		    options_cap_bytes(&settings, ordinal, total_bytes));
	pthread_mutex_init(&device->burst.lock, NULL);
	frameworks_init(&device->frameworks, ordinal);
	device->pool = pool_create(ordinal, &device->budget,
				   settings.free_mode == FREE_DEFERRED);
	if (!device->pool) {
		free(device);
		return NULL;
	}
	return device;
}

static void
publish_locked(struct device *device)
{
	struct device *_Atomic *place = &devices;
	while (*place && (*place)->ordinal < device->ordinal)
		place = &(*place)->next;
	device->next = *place;
	*place = device;
	message(LEVEL_DEBUG, "device %d has a cap of %s and a floor of %s",
		device->ordinal, units_bytes(device->budget.cap_bytes).text,
		units_bytes(device->floor_bytes).text);
}

static CUresult
add(int ordinal, uint64_t total_bytes, bool has_driver, struct device **out)
{
	const char *transport = elf_loaded_library(transport_libraries);
	pthread_mutex_lock(&setup_lock);
	struct device *device = device_find(ordinal);
	if (!device && (device = create(ordinal, total_bytes))) {
		if (has_driver) {
			driver_uuid(ordinal, device->uuid);
			choose_backing(device, transport);
		}
		company_join(device);
		if (settings.overhead.is_set)
			budget_set_overhead(&device->budget,
					    settings.overhead.bytes);
		device->counters = state_add_device(ordinal, device->uuid,
						    &device->budget);
		pool_publish_to(device->pool, device->counters);
		publish_locked(device);
	}
	pthread_mutex_unlock(&setup_lock);
	*out = device_recent = device;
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
device_of_thread(struct stream_ref *place, struct device **device)
{
	CUresult result = stream_ref_of_thread(place);
	return result == CUDA_SUCCESS ? device_get(place->device, device)
				      : result;
}

CUresult
device_get_without_driver(int ordinal, uint64_t total_bytes,
			  struct device **device)
{
	return add(ordinal, total_bytes, false, device);
}

void
device_adjust_memory_info(struct device *device, size_t *free_bytes,
			  size_t *total_bytes)
{
	struct budget *budget = &device->budget;
	budget_refresh(budget);
	if (total_bytes && budget_is_capped(budget))
		*total_bytes = budget->cap_bytes;
	if (free_bytes) {
		uint64_t pool_free_bytes;
		uint64_t usable_bytes;
		pool_read_free(device->pool, &pool_free_bytes, &usable_bytes);
		*free_bytes = min_u64(
			min_u64(*free_bytes, budget_available_bytes(budget)) +
				usable_bytes,
			budget->cap_bytes);
	}
}

void
device_snapshot(struct device *device, bool is_urgent,
		struct device_snapshot *snapshot)
{
	*snapshot = (struct device_snapshot){
		.device = device->ordinal,
		.overhead_bytes = device->budget.overhead_bytes,
		.is_overhead_known = device->budget.is_overhead_known,
		.group = settings.group,
		.group_limit_bytes = options_group_limit_bytes(
			&settings, device->ordinal, device->budget.total_bytes),
		.group_other_bytes = budget_group_bytes(&device->budget),
		.uuid = device->uuid,
		.holder_names = holders_names,
		.total_bytes = device->budget.total_bytes,
		.cap_bytes = device->budget.cap_bytes,
		.floor_bytes = device->floor_bytes,
		.managed_bytes = device->budget.managed_bytes,
		.backing = !device->pools_plain               ? "none"
			   : device->plain_arena == ARENA_VMM ? "vmm"
							      : "driver",
		.ordered_backing = device->pools_ordered ? "vmm" : "none",
	};
	pool_sample_stats(device->pool, is_urgent, &snapshot->pool);
	cooperate_recall(device, &snapshot->pool.counters,
			 snapshot->frameworks);

	bool is_locked = clock_lock_within(&device->burst.lock, 500);
	snapshot->last_refusal = device->burst.latest;
	if (is_locked)
		pthread_mutex_unlock(&device->burst.lock);
}

static bool
next_snapshot(struct snapshot_source *source, struct device_snapshot *snapshot)
{
	struct device *device = source->cursor;
	while (device && !device->is_used)
		device = device->next;
	if (!device)
		return false;
	device_snapshot(device, source->is_urgent, snapshot);
	source->cursor = device->next;
	return true;
}

struct snapshot_source
device_snapshots(bool is_urgent)
{
	struct snapshot_source source = {next_snapshot, devices, 0, is_urgent};
	for (struct device *device = devices; device; device = device->next)
		source.device_count += device->is_used;
	return source;
}

void
device_watch_libraries(void)
{
	static uint64_t seen_generation;
	bool is_at_risk = false;
	for (struct device *device = devices; device; device = device->next)
		is_at_risk |= device->plain_arena == ARENA_VMM;
	if (!is_at_risk || settings.backing != BACKING_AUTO ||
	    seen_generation == elf_generation())
		return;

	seen_generation = elf_generation();
	const char *transport = elf_loaded_library(transport_libraries);
	if (transport)
		WARN_ONCE(
			"%s was loaded after cudaMalloc began to use the vmm backing; if transfers fail, set POOL_BACKING=driver",
			transport);
}

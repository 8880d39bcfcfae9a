#include "device/overhead.h"

#include "base/clock.h"
#include "common/config.h"
#include "device/mempools.h"
#include "driver/nvml.h"

/* With no cap it is only reported, so one round in this many will do. */
#define UNCAPPED_PERIOD 20

/* A context and its modules seldom cost more. */
#define USUAL_BYTES GIB

/* The pause after a failed proof doubles, up to about a minute. */
#define PROOF_PAUSE_MS UINT64_C(250)
#define PROOF_DOUBLINGS 8

void
overhead_start(void)
{
	if (!settings.overhead.is_set && driver_is_loaded())
		nvml_load();
}

/* One answer of NVML's, and the most that the process held while it came. */
struct answer {
	struct nvml_rows rows;
	uint64_t allocated_bytes;
	bool is_exact; /* It held just that throughout. */
};

static bool
ask(struct device *device, struct answer *answer)
{
	struct budget *budget = &device->budget;
	mempool_refresh(device);
	uint64_t grown_bytes = budget->grown_bytes;
	uint64_t charged_bytes = budget_charged_on_card_bytes(budget);
	uint64_t managed_bytes = budget->managed_bytes;
	bool was_settled = charged_bytes == budget->held_bytes;
	if (!nvml_read_rows(device->uuid, &answer->rows))
		return false;

	/* A block may have come and gone meanwhile, and left no other trace. */
	mempool_refresh(device);
	uint64_t end_bytes = budget_charged_on_card_bytes(budget);
	grown_bytes = budget->grown_bytes - grown_bytes;
	answer->allocated_bytes =
		managed_bytes + max_u64(charged_bytes + grown_bytes, end_bytes);
	answer->is_exact =
		was_settled && grown_bytes == 0 && end_bytes == charged_bytes;
	return true;
}

/* Of several rows, the least that has room for our blocks is at most ours. */
static bool
estimate(struct device *device, uint64_t *bytes, bool *is_exact)
{
	struct answer answer;
	if (!ask(device, &answer))
		return false;
	*bytes = UINT64_MAX;
	*is_exact = answer.is_exact;
	for (int i = 0; i < answer.rows.count; i++) {
		uint64_t used_bytes = answer.rows.used_bytes[i];
		if (used_bytes >= answer.allocated_bytes)
			*bytes = min_u64(*bytes,
					 used_bytes - answer.allocated_bytes);
		else if (answer.rows.count > 1 && !answer.is_exact)
			return false;
	}
	return *bytes != UINT64_MAX;
}

static uint64_t
sum_of_rows(const struct device *device)
{
	struct nvml_rows rows;
	nvml_read_rows(device->uuid, &rows);
	uint64_t bytes = 0;
	for (int i = 0; i < rows.count; i++)
		bytes += rows.used_bytes[i];
	return bytes;
}

/*
 * Whether NVML's figure rises and falls with a page that we take. Such a page
 * needs no context, and its release does not wait for the device.
 */
static bool
follows_a_page(struct device *device)
{
	CUmemAllocationProp properties = {
		.type = CU_MEM_ALLOCATION_TYPE_PINNED,
		.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE,
			     .id = device->ordinal}};
	size_t page_bytes;
	if (driver.mem_granularity(&page_bytes, &properties,
				   CU_MEM_ALLOC_GRANULARITY_MINIMUM) !=
		    CUDA_SUCCESS ||
	    !budget_reserve(&device->budget, page_bytes))
		return false;
	uint64_t before_bytes = sum_of_rows(device);
	uint64_t during_bytes = 0;
	CUmemGenericAllocationHandle page;
	if (driver.mem_create(&page, page_bytes, &properties, 0) ==
	    CUDA_SUCCESS) {
		during_bytes = sum_of_rows(device);
		driver.mem_release(page);
	}
	budget_commit(&device->budget, page_bytes, 0);
	return during_bytes >= before_bytes + page_bytes &&
	       during_bytes == sum_of_rows(device) + page_bytes;
}

/*
 * In a container, our id may be another process's on the host. So a figure that
 * is large, or that would be charged there, must first be shown to be ours.
 */
static bool
is_believed(struct device *device, uint64_t bytes)
{
	struct budget *budget = &device->budget;
	if (budget->is_overhead_proven ||
	    (bytes <= USUAL_BYTES &&
	     (!budget_is_capped(budget) || nvml_has_host_pid())))
		return true;
	uint64_t now_ms = clock_now_ms();
	if (now_ms < budget->next_proof_ms)
		return false;
	budget->next_proof_ms =
		now_ms + (PROOF_PAUSE_MS
			  << min_u64(budget->proof_count++, PROOF_DOUBLINGS));
	if (follows_a_page(device))
		budget->is_overhead_proven = true;
	return budget->is_overhead_proven;
}

static void
measure(struct device *device)
{
	struct budget *budget = &device->budget;
	uint64_t bytes;
	bool is_exact;
	if (settings.overhead.is_set || !estimate(device, &bytes, &is_exact))
		return;

	/* What only the driver saw come and go is not in two answers. */
	if (bytes > budget->overhead_bytes) {
		uint64_t again_bytes;
		bool is_again_exact;
		if (!is_believed(device, bytes) ||
		    !estimate(device, &again_bytes, &is_again_exact))
			return;
		bytes = min_u64(bytes, again_bytes);
		is_exact &= is_again_exact;
	}
	/* While blocks come and go, the figure is only a lower bound. */
	if (is_exact || bytes > budget->overhead_bytes)
		budget_set_overhead(budget, bytes);
}

void
overhead_measure(struct device *device)
{
	/* NVML's query can take milliseconds of a lock in the driver. */
	static unsigned round_count;
	const struct budget *budget = &device->budget;
	round_count += device == device_first();
	if (device->is_used &&
	    (budget_is_capped(budget) || round_count % UNCAPPED_PERIOD == 0 ||
	     (!budget->is_overhead_known && round_count < UNCAPPED_PERIOD)))
		measure(device);
}

void
overhead_measure_first(struct device *device)
{
	/* With no cap it is only reported, which is not worth a wait. */
	if (settings.overhead.is_set || !budget_is_capped(&device->budget))
		return;
	nvml_await();
	measure(device);
}

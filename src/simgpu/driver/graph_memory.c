/*
 * graph_memory.c: each device keeps one reserve for the allocation nodes of
 * all graphs. It grows at a launch or upload, and shrinks only when trimmed.
 */
#include <stdlib.h>

#include "costs.h"
#include "device.h"
#include "gauge.h"
#include "graph.h"

struct reserve {
	struct gauge used;
	struct gauge reserved;
	uint64_t queued_steps;
};

static struct reserve *
reserve_of(int device)
{
	static struct reserve *reserves;
	if (!reserves)
		reserves = must_calloc((size_t)device_count, sizeof(*reserves));
	return &reserves[device];
}

static int
device_of(const struct graph_memory *memory)
{
	return memory->region->memory->device;
}

struct graph_memory *
graph_memory_new(int device, uint64_t size)
{
	if (size > LARGEST_BYTES)
		return NULL;
	struct region *region = region_place(
		REGION_GRAPH,
		memory_create_uncharged(device, round_up(size, PAGE_BYTES)));
	if (!region)
		return NULL;
	struct graph_memory *memory = must_calloc(1, sizeof(*memory));
	memory->region = region;
	memory->size = size;
	region->owner = memory;
	region->dormant = true;
	region->access[device] = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
	return memory;
}

void
graph_memory_release(struct graph_memory *memory)
{
	if (--memory->references)
		return;
	region_discard(memory->region);
	free(memory);
}

static uint64_t
peak_use(int device, const struct step *steps, size_t count)
{
	int64_t used = (int64_t)reserve_of(device)->used.bytes;
	int64_t peak = used;
	for (size_t i = 0; i < count; i++) {
		const struct graph_memory *memory = steps[i].memory;
		if (!memory || device_of(memory) != device)
			continue;
		if (steps[i].kind == STEP_FREE)
			used -= (int64_t)memory->region->size;
		else if (!memory->block)
			used += (int64_t)memory->region->size;
		if (used > peak)
			peak = used;
	}
	return (uint64_t)peak;
}

CUresult
graph_memory_provide(const struct step *steps, size_t count)
{
	for (int device = 0; device < device_count; device++) {
		struct gauge *reserved = &reserve_of(device)->reserved;
		uint64_t peak = peak_use(device, steps, count);
		if (peak <= reserved->bytes)
			continue;
		uint64_t growth = peak - reserved->bytes;
		if (!memory_charge(device, growth))
			return CUDA_ERROR_OUT_OF_MEMORY;
		gauge_add(reserved, growth);
		cost_add(COST_POOL_GROW, growth);
	}
	return CUDA_SUCCESS;
}

static void
set_dormant(struct graph_memory *memory, bool dormant)
{
	memory->region->dormant = dormant;
	bytes_forget(&memory->region->memory->bytes);
	reserve_of(device_of(memory))->queued_steps--;
	graph_memory_release(memory);
}

static void
reach_alloc(void *memory)
{
	set_dormant(memory, false);
}

static void
reach_free(void *memory)
{
	set_dormant(memory, true);
}

/* Takes over a reference to the memory. */
static void
in_order(struct stream *stream, void (*reach)(void *),
	 struct graph_memory *memory)
{
	reserve_of(device_of(memory))->queued_steps++;
	struct work work = {
		.kind = WORK_BOOKKEEPING,
		.function = reach,
		.argument = memory,
	};
	if (stream)
		queue_add(stream, &work);
	else
		reach(memory);
}

void
graph_memory_alloc(struct graph_memory *memory, struct stream *stream)
{
	struct region *region = memory->region;
	gauge_add(&reserve_of(device_of(memory))->used, region->size);
	memory->block = block_add(region, region->node.key, memory->size);
	/* One for the block, which may outlive its graph; one for the queue. */
	memory->references += 2;
	in_order(stream, reach_alloc, memory);
}

void
graph_memory_free(struct graph_memory *memory, struct stream *stream)
{
	reserve_of(device_of(memory))->used.bytes -= memory->region->size;
	block_remove(memory->block);
	memory->block = NULL;
	in_order(stream, reach_free, memory);
}

CUresult
graph_memory_trim(CUdevice device)
{
	if (!device_exists(device))
		return CUDA_ERROR_INVALID_DEVICE;
	struct reserve *reserve = reserve_of(device);
	if (!reserve->queued_steps) {
		memory_credit(device,
			      reserve->reserved.bytes - reserve->used.bytes);
		reserve->reserved.bytes = reserve->used.bytes;
	}
	return CUDA_SUCCESS;
}

static CUresult
find_gauge(CUdevice device, CUgraphMem_attribute attribute,
	   struct gauge **gauge, bool *high)
{
	if ((unsigned)attribute > CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH)
		return CUDA_ERROR_INVALID_VALUE;
	struct reserve *reserve = reserve_of(device);
	*gauge = attribute <= CU_GRAPH_MEM_ATTR_USED_MEM_HIGH
			 ? &reserve->used
			 : &reserve->reserved;
	*high = attribute == CU_GRAPH_MEM_ATTR_USED_MEM_HIGH ||
		attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH;
	return CUDA_SUCCESS;
}

CUresult
graph_memory_get_attribute(CUdevice device, CUgraphMem_attribute attribute,
			   void *value)
{
	struct gauge *gauge;
	bool high;
	TRY(device_check_query(value, device));
	TRY(find_gauge(device, attribute, &gauge, &high));
	*(cuuint64_t *)value = high ? gauge->high_bytes : gauge->bytes;
	return CUDA_SUCCESS;
}

CUresult
graph_memory_set_attribute(CUdevice device, CUgraphMem_attribute attribute,
			   void *value)
{
	struct gauge *gauge;
	bool high;
	TRY(device_check_query(value, device));
	TRY(find_gauge(device, attribute, &gauge, &high));
	return high ? gauge_reset_high(gauge, value) : CUDA_ERROR_INVALID_VALUE;
}

#include "cli/doctor/fixture.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "cli/doctor/kernels.h"

#define DELAY_NS 100000000
#define KERNEL_THREADS 256
#define MAX_RESOURCES 64
#define HELD_PACE 1 /* SIMGPU_HELD */

const size_t fixture_sizes[FIXTURE_SIZE_COUNT] = {3000, 600 * KIB,
						  5 * MIB + 512};

static struct resource {
	enum {
		RESOURCE_BLOCK,
		RESOURCE_RESERVATION,
		RESOURCE_HANDLE
	} kind;
	uint64_t name;
	uint64_t size_bytes;
} resources[MAX_RESOURCES];
static size_t resource_count;

static uint64_t
keep(struct resource resource)
{
	if (resource_count == MAX_RESOURCES)
		fail_check("the check holds too many blocks");
	resources[resource_count++] = resource;
	return resource.name;
}

uint64_t
fixture_page_bytes(void)
{
	return max_u64(card.facts.page_bytes, 2 * MIB);
}

CUdeviceptr
fixture_block(size_t size_bytes)
{
	CUdeviceptr block = 0;
	MUST(cuMemAlloc, &block, size_bytes);
	return keep((struct resource){RESOURCE_BLOCK, block, size_bytes});
}

CUdeviceptr
fixture_reserve(size_t page_count)
{
	CUdeviceptr start = 0;
	size_t size_bytes = page_count * fixture_page_bytes();
	MUST(cuMemAddressReserve, &start, size_bytes, 0, 0, 0);
	return keep((struct resource){RESOURCE_RESERVATION, start, size_bytes});
}

static CUmemGenericAllocationHandle
create_handle(size_t page_count, CUmemAllocationProp properties)
{
	CUmemGenericAllocationHandle handle = 0;
	MUST(cuMemCreate, &handle, page_count * fixture_page_bytes(),
	     &properties, 0);
	return keep((struct resource){RESOURCE_HANDLE, handle, 0});
}

CUmemGenericAllocationHandle
fixture_handle(size_t page_count)
{
	return create_handle(page_count, card_page_properties());
}

CUmemGenericAllocationHandle
fixture_host_page(void)
{
	return create_handle(1, card_host_page_properties());
}

CUresult
fixture_set_access(CUdeviceptr start, size_t size_bytes, int ordinal)
{
	CUmemAccessDesc access = {
		.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE,
			     .id = ordinal},
		.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
	};
	return card.cuMemSetAccess(start, size_bytes, &access, 1);
}

CUdeviceptr
fixture_pages(size_t page_count)
{
	uint64_t page_bytes = fixture_page_bytes();
	CUdeviceptr start = fixture_reserve(page_count);
	for (size_t i = 0; i < page_count; i++)
		MUST(cuMemMap, start + i * page_bytes, page_bytes, 0,
		     fixture_handle(1), 0);
	expect_result(fixture_set_access(start, page_count * page_bytes,
					 card.ordinal),
		      CUDA_SUCCESS, "cuMemSetAccess");
	return start;
}

CUstream
fixture_stream(void)
{
	CUstream stream = NULL;
	MUST(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
	return stream;
}

CUevent
fixture_event(void)
{
	CUevent event = NULL;
	MUST(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
	return event;
}

static bool is_on_other_card;

CUcontext
fixture_use_other_card(void)
{
	CUcontext context = NULL;
	MUST(cuDevicePrimaryCtxRetain, &context, card.other_ordinal);
	MUST(cuCtxSetCurrent, context);
	is_on_other_card = true;
	return context;
}

static void
launch(CUfunction kernel, CUstream stream, CUdeviceptr start,
       uint64_t size_bytes, uint64_t delay_ns, int value)
{
	void *parameters[] = {&start, &size_bytes, &delay_ns, &value};
	MUST(cuLaunchKernel, kernel, 1, 1, 1, KERNEL_THREADS, 1, 1, 0, stream,
	     parameters, NULL);
}

void
fixture_slow_kernel(CUstream stream, CUdeviceptr start, size_t size_bytes,
		    int value)
{
	static CUfunction kernels[2];
	CUfunction *kernel = &kernels[is_on_other_card];
	if (!*kernel) {
		CUmodule module = NULL;
		MUST(cuModuleLoadData, &module, SLOW_FILL_PTX);
		MUST(cuModuleGetFunction, kernel, module, "slow_fill");
		/* A first launch may load code, and wait for the device. */
		launch(*kernel, stream, start, 0, 0, 0);
		MUST(cuStreamSynchronize, stream);
	}
	launch(*kernel, stream, start, size_bytes, DELAY_NS, value);
}

void
fixture_slow_fill(CUstream stream, CUdeviceptr start, size_t size_bytes,
		  int value)
{
	fixture_slow_kernel(stream, start, 0, 0);
	if (card.facts.is_simulated)
		MUST(set_pace, stream, HELD_PACE);
	MUST(cuMemsetD8Async, start, (unsigned char)value, size_bytes, stream);
}

void
fixture_fill(CUdeviceptr start, size_t size_bytes, int value)
{
	MUST(cuMemsetD8, start, (unsigned char)value, size_bytes);
	MUST(cuStreamSynchronize, NULL);
}

bool
fixture_holds(CUdeviceptr start, size_t size_bytes, int value)
{
	unsigned char *bytes = cli_zeroed(size_bytes, 1);
	MUST(cuMemcpyDtoH, bytes, start, size_bytes);
	size_t same = 0;
	while (same < size_bytes && bytes[same] == value)
		same++;
	free(bytes);
	return same == size_bytes;
}

bool
fixture_is_pending(CUstream stream)
{
	CUresult result = card.cuStreamQuery(stream);
	if (result != CUDA_ERROR_NOT_READY)
		expect_result(result, CUDA_SUCCESS, "cuStreamQuery");
	return result == CUDA_ERROR_NOT_READY;
}

void *
fixture_pool_function(const char *name)
{
	void *function = dlsym(RTLD_DEFAULT, name);
	if (!function)
		fail_check("libvrampool.so could not be preloaded");
	return function;
}

struct vrampool_stats
fixture_pool_stats(void)
{
	struct vrampool_stats stats = {0};
	POOL_FUNCTION(vrampool_get_stats)(card.ordinal, &stats, sizeof(stats));
	return stats;
}

/* A check may have left any of a reservation's pages mapped, or none. */
static void
clear_reservation(const struct resource *resource)
{
	if (card.cuMemUnmap(resource->name, resource->size_bytes) !=
	    CUDA_SUCCESS)
		for (uint64_t at = 0; at < resource->size_bytes;
		     at += fixture_page_bytes())
			card.cuMemUnmap(resource->name + at,
					fixture_page_bytes());
	card.cuMemAddressFree(resource->name, resource->size_bytes);
}

void
fixture_clear(void)
{
	if (is_on_other_card) {
		WAIT_FOR_CONTEXT();
		MUST(cuCtxSetCurrent, card.context);
		is_on_other_card = false;
	}
	WAIT_FOR_CONTEXT();
	while (resource_count > 0) {
		const struct resource *resource = &resources[--resource_count];
		if (resource->kind == RESOURCE_BLOCK)
			MUST(cuMemFree, resource->name);
		else if (resource->kind == RESOURCE_HANDLE)
			MUST(cuMemRelease, resource->name);
		else
			clear_reservation(resource);
	}
}

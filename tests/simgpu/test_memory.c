/* Blocks, their bytes, and virtual memory management. */
#include "support.h"

#include <string.h>
#include <sys/resource.h>

static void
assert_faults(CUresult result, const char *reason)
{
	assert_stderr_has(reason);
	FAILS(result, ILLEGAL_ADDRESS);
	FAILS(cuCtxSynchronize(), ILLEGAL_ADDRESS);
	CUdevice device;
	OK(cuCtxGetDevice(&device));
	OK(cuDevicePrimaryCtxReset(device));
	enter(device);
}

/* The fault sticks until the context is reset, which this also does. */
#define FAULTS(call, reason) (watch_stderr(), assert_faults(call, reason))

static void
large_blocks_take_pages_and_small_ones_share(void)
{
	start("8M");
	CUdeviceptr first = allocate(1);
	CUdeviceptr second = allocate(MIB);
	assert_int_equal(second - first, 512);
	assert_int_equal(simgpu_used_bytes(0), PAGE);
	allocate(MIB + 1);
	allocate(PAGE + 1);
	assert_int_equal(simgpu_used_bytes(0), 4 * PAGE);

	CUdeviceptr address;
	CUmodule module;
	FAILS(cuMemAlloc(&address, MIB), OUT_OF_MEMORY);
	FAILS(cuMemAlloc(&address, SIZE_MAX), OUT_OF_MEMORY);
	FAILS(cuMemAlloc(&address, 0), INVALID_VALUE);
	FAILS(cuModuleLoadData(&module, "image"), OUT_OF_MEMORY);
	FAILS(cuMemFree(second + 512), INVALID_VALUE);
	OK(cuMemFree(first));
	FAILS(cuMemFree(first), INVALID_VALUE);
	assert_int_equal(simgpu_used_bytes(0), 4 * PAGE);
	OK(cuMemFree(second));
	OK(cuModuleLoadData(&module, "image"));
	assert_int_equal(simgpu_peak_used_bytes(0), 4 * PAGE);
}

static void
arrays_take_room_and_managed_memory_does_not(void)
{
	start("1G");
	CUDA_ARRAY3D_DESCRIPTOR shape = {1024, 1024, 0, CU_AD_FORMAT_FLOAT,
					 4,    0};
	CUarray array;
	CUmipmappedArray levels;
	OK(cuArray3DCreate(&array, &shape));
	assert_int_equal(simgpu_used_bytes(0), 16 * MIB);
	OK(cuArrayDestroy(array));
	FAILS(cuArrayDestroy(array), INVALID_HANDLE);
	OK(cuMipmappedArrayCreate(&levels, &shape, 2));
	assert_int_equal(simgpu_used_bytes(0), 20 * MIB);
	OK(cuMipmappedArrayDestroy(levels));

	CUdeviceptr managed;
	OK(cuMemAllocManaged(&managed, 2 * GIB, CU_MEM_ATTACH_GLOBAL));
	*(char *)managed = 9;
	assert_int_equal(peek(managed), 9);
	assert_int_equal(simgpu_used_bytes(0), 0);
}

static size_t
pick(size_t bound)
{
	static uint64_t state = 1;
	state = state * 6364136223846793005U + 1442695040888963407U;
	return (state >> 33) % bound;
}

static void
random_copies_and_fills_match_a_model(void)
{
	enum {
		HALF = 5 << 20
	};
	static unsigned char model[2 * HALF];
	static unsigned char actual[2 * HALF];
	start("1G");
	CUdeviceptr base = reserve(sizeof(model));
	for (size_t at = 0; at < sizeof(model); at += PAGE)
		map(base + at, PAGE, create(PAGE));
	OK(cuMemcpyDtoH(model, base, sizeof(model)));
	assert_int_not_equal(model[0], 0);

	for (int round = 0; round < 150; round++) {
		size_t size = pick(round % 2 ? HALF : 20000);
		size_t side = pick(2);
		size_t to = side * HALF + pick(HALF - size);
		size_t from = (1 - side) * HALF + pick(HALF - size);
		uint32_t value = (uint32_t)pick(INT32_MAX);
		if (round % 3 == 0) {
			to -= to % 4;
			OK(cuMemsetD32(base + to, value, size / 4));
			for (size_t i = 0; i < size / 4; i++)
				memcpy(model + to + 4 * i, &value, 4);
		} else {
			if (round % 3 == 1)
				OK(cuMemcpyDtoD(base + to, base + from, size));
			else
				OK(cuMemcpyHtoD(base + to, model + from, size));
			memcpy(model + to, model + from, size);
		}
		OK(cuMemcpyDtoH(actual, base, sizeof(actual)));
		OK(memcmp(actual, model, sizeof(model)));
	}
}

static void
random_blocks_never_overlap_or_leak(void)
{
	enum {
		SLOTS = 500
	};
	static CUdeviceptr blocks[SLOTS];
	static size_t sizes[SLOTS];
	start("4G");
	for (int round = 0; round < 20000; round++) {
		size_t slot = pick(SLOTS);
		unsigned char mark = (unsigned char)slot;
		if (blocks[slot]) {
			assert_int_equal(peek(blocks[slot]), mark);
			assert_int_equal(peek(blocks[slot] + sizes[slot] - 1),
					 mark);
			OK(round % 3 ? cuMemFreeAsync(blocks[slot], NULL)
				     : cuMemFree(blocks[slot]));
		}
		sizes[slot] = 1 + pick(round % 50 ? 20000 : 3 * MIB);
		OK(round % 2
			   ? cuMemAlloc(&blocks[slot], sizes[slot])
			   : cuMemAllocAsync(&blocks[slot], sizes[slot], NULL));
		OK(cuMemsetD8(blocks[slot], mark, sizes[slot]));
	}
	OK(cuCtxSynchronize());
	for (size_t slot = 0; slot < SLOTS; slot++)
		OK(cuMemFree(blocks[slot]));
	OK(cuCtxSynchronize());
	assert_int_equal(simgpu_used_bytes(0), 0);
}

static void
stale_addresses_fault(void)
{
	start("1G");
	char byte;
	CUdeviceptr block = allocate(PAGE);
	FAILS(cuMemsetD8(block + 1, 0, PAGE), INVALID_VALUE);
	OK(cuMemFree(block));
	FAULTS(cuMemcpy((uintptr_t)&byte, block, 1), "is not mapped");
	allocate(512);
	block = allocate(512);
	OK(cuMemFree(block));
	FAULTS(cuMemsetD8(block, 0, 1), "is not allocated");
}

static void
a_whole_card_of_handles_is_cheap(void)
{
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}));
	start("80G");
	CUdeviceptr base = reserve(160 * GIB);
	for (size_t at = 0; at < 160 * GIB; at += 2 * PAGE) {
		CUmemGenericAllocationHandle handle = create(PAGE);
		map(base + at, PAGE, handle);
		OK(cuMemRelease(handle));
		OK(cuMemsetD8(base + at, (unsigned char)(at / GIB), PAGE));
	}
	assert_int_equal(simgpu_used_bytes(0), 80 * GIB);
	assert_int_equal(peek(base + 159 * GIB + 5), 159);
	for (size_t at = 0; at < 160 * GIB; at += 2 * PAGE)
		OK(cuMemUnmap(base + at, PAGE));
	OK(cuMemAddressFree(base, 160 * GIB));
	assert_int_equal(simgpu_used_bytes(0), 0);
	struct simgpu_objects objects;
	simgpu_count_objects(&objects);
	assert_memory_equal(&objects, &(struct simgpu_objects){0},
			    sizeof(objects));
}

static void
bytes_follow_their_handle(void)
{
	start("1G");
	CUdeviceptr base = reserve(2 * PAGE);
	CUmemGenericAllocationHandle handle = create(PAGE);
	map(base, PAGE, handle);
	OK(cuMemcpyHtoD(base + 5, "x", 1));
	OK(cuMemUnmap(base, PAGE));
	OK(cuMemMap(base + PAGE, PAGE, 0, handle, 0));
	FAULTS(cuMemsetD8(base + PAGE, 0, 1), "no access");
	OK(grant(base + PAGE, PAGE, 0, CU_MEM_ACCESS_FLAGS_PROT_READ));
	assert_int_equal(peek(base + PAGE + 5), 'x');
	FAULTS(cuMemsetD8(base + PAGE, 0, 1), "no access");
	FAULTS(cuMemsetD8(base, 0, 1), "is not mapped");
}

static void
mappings_follow_the_rules(void)
{
	start("1G");
	CUdeviceptr base = reserve(4 * PAGE);
	CUmemGenericAllocationHandle handle = create(2 * PAGE);
	CUmemGenericAllocationHandle other;
	CUmemAllocationProp properties = properties_for(0);
	FAILS(cuMemCreate(&other, MIB, &properties, 0), INVALID_VALUE);
	FAILS(cuMemMap(base, PAGE, PAGE, handle, 0), NOT_SUPPORTED);
	FAILS(cuMemMap(base + MIB, 2 * PAGE, 0, handle, 0), INVALID_VALUE);
	FAILS(cuMemMap(base + 3 * PAGE, 2 * PAGE, 0, handle, 0), INVALID_VALUE);
	map(base, 2 * PAGE, handle);
	FAILS(cuMemMap(base + PAGE, 2 * PAGE, 0, handle, 0), INVALID_VALUE);
	FAILS(cuMemUnmap(base, PAGE), INVALID_VALUE);
	FAILS(cuMemUnmap(base, 4 * PAGE), INVALID_VALUE);
	FAILS(grant(base, 4 * PAGE, 0, CU_MEM_ACCESS_FLAGS_PROT_READ),
	      INVALID_VALUE);
	FAILS(cuMemAddressFree(base, 4 * PAGE), INVALID_VALUE);
	FAILS(cuMemFree(base), INVALID_VALUE);

	OK(cuMemRelease(handle));
	FAILS(cuMemRelease(handle), INVALID_VALUE);
	OK(cuMemRetainAllocationHandle(&other, (void *)(base + 9)));
	assert_int_equal(other, handle);
	OK(cuMemUnmap(base, 2 * PAGE));
	assert_int_equal(simgpu_used_bytes(0), 2 * PAGE);
	OK(cuMemRelease(other));
	assert_int_equal(simgpu_used_bytes(0), 0);
	FAILS(cuMemAddressFree(base, PAGE), INVALID_VALUE);

	properties.location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA;
	OK(cuMemCreate(&other, 2 * GIB, &properties, 0));
	assert_int_equal(simgpu_used_bytes(0), 0);
}

static void
reservations_and_rdma_can_be_refused(void)
{
	setenv("SIMGPU_MAX_RESERVATION", "8G", 1);
	setenv("SIMGPU_DENY", "rdma", 1);
	start("1G");
	CUdeviceptr base;
	FAILS(cuMemAddressReserve(&base, 8 * GIB + PAGE, 0, 0, 0),
	      OUT_OF_MEMORY);
	base = reserve(8 * GIB);
	CUmemAllocationProp properties = properties_for(0);
	properties.allocFlags.gpuDirectRDMACapable = 1;
	CUmemGenericAllocationHandle handle;
	OK(cuMemCreate(&handle, PAGE, &properties, 0));
	OK(cuMemMap(base, PAGE, 0, handle, 0));
	FAILS(grant(base, PAGE, 0, CU_MEM_ACCESS_FLAGS_PROT_READWRITE),
	      INVALID_DEVICE);
	map(base + PAGE, PAGE, create(PAGE));
}

static void
unmapping_does_not_wait(void)
{
	start("1G");
	CUdeviceptr base = reserve(PAGE);
	map(base, PAGE, create(PAGE));
	CUstream stream = new_stream(0, SIMGPU_LAZY);
	OK(cuMemsetD8Async(base, 1, 1, stream));
	OK(cuMemUnmap(base, PAGE));
	FAULTS(cuStreamSynchronize(stream), "is not mapped when the work runs");
}

static void
peers_need_access(void)
{
	CUcontext owner = start("1G,1G");
	CUdeviceptr block = allocate(PAGE);
	CUdeviceptr mapped = reserve(PAGE);
	map(mapped, PAGE, create(PAGE));
	OK(cuMemcpyHtoD(block, "b", 1));
	OK(cuMemcpyHtoD(mapped, "m", 1));
	CUcontext peer = enter(1);
	assert_int_equal(peek(block), 'b');
	FAULTS(cuMemsetD8(block, 0, 1), "no access");
	OK(cuCtxEnablePeerAccess(owner, 0));
	FAILS(cuCtxEnablePeerAccess(owner, 0), PEER_ACCESS_ALREADY_ENABLED);
	OK(cuMemsetD8(block, 0, 1));

	CUdeviceptr local = allocate(1);
	OK(cuMemcpyPeer(local, peer, mapped, owner, 1));
	assert_int_equal(peek(local), 'm');
	FAULTS(cuMemcpyDtoD(local, mapped, 1), "no access");
	OK(grant(mapped, PAGE, 1, CU_MEM_ACCESS_FLAGS_PROT_READ));
	assert_int_equal(peek(mapped), 'm');
}

static uint64_t
attribute(CUpointer_attribute name, CUdeviceptr address)
{
	uint64_t value = 0;
	OK(cuPointerGetAttribute(&value, name, address));
	return value;
}

static void
queries_tell_blocks_from_mappings(void)
{
	start("1G");
	CUdeviceptr block = allocate(3 * MIB);
	CUdeviceptr base = reserve(4 * PAGE);
	CUdeviceptr mapped = base + PAGE;
	map(mapped, PAGE, create(PAGE));
	CUdeviceptr first;
	size_t size;
	OK(cuMemGetAddressRange(&first, &size, block + PAGE));
	assert_int_equal(first, block);
	assert_int_equal(size, 3 * MIB);
	OK(cuMemGetAddressRange(&first, &size, mapped + 1));
	assert_int_equal(first, mapped);
	assert_int_equal(size, PAGE);
	assert_int_equal(
		attribute(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, mapped), base);
	assert_true(attribute(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
			      block));
	assert_false(attribute(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
			       mapped));

	unsigned on = 1;
	OK(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, block));
	FAILS(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
				    mapped),
	      NOT_SUPPORTED);
	uint64_t id = attribute(CU_POINTER_ATTRIBUTE_BUFFER_ID, block);
	OK(cuMemFree(block));
	FAILS(cuPointerGetAttribute(&on, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
				    block),
	      INVALID_VALUE);
	assert_int_not_equal(
		attribute(CU_POINTER_ATTRIBUTE_BUFFER_ID, allocate(3 * MIB)),
		id);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		ISOLATED(large_blocks_take_pages_and_small_ones_share),
		ISOLATED(arrays_take_room_and_managed_memory_does_not),
		ISOLATED(random_copies_and_fills_match_a_model),
		ISOLATED(random_blocks_never_overlap_or_leak),
		ISOLATED(stale_addresses_fault),
		ISOLATED(a_whole_card_of_handles_is_cheap),
		ISOLATED(bytes_follow_their_handle),
		ISOLATED(mappings_follow_the_rules),
		ISOLATED(reservations_and_rdma_can_be_refused),
		ISOLATED(unmapping_does_not_wait),
		ISOLATED(peers_need_access),
		ISOLATED(queries_tell_blocks_from_mappings),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* What a sleep moves and leaves, and what keeps a job awake. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "self_sleep.h"

#define PAGE (2 * MIB)
#define ADDRESS(pointer) ((uintptr_t)(pointer))

static char *
marked_block(size_t size_bytes)
{
	char *block = job_malloc(size_bytes);
	marked_write(block, size_bytes, 1);
	return block;
}

static uint64_t
read_word(const void *address)
{
	uint64_t word;
	OK(cuMemcpyDtoH(&word, ADDRESS(address), sizeof(word)));
	return word;
}

static uint64_t
checksum_of_pattern(uint64_t seed, uint8_t added, size_t size_bytes)
{
	uint64_t sum = 0;
	for (size_t at = 0; at < size_bytes; at++)
		sum = simgpu_checksum_step(
			sum, (uint8_t)(simgpu_pattern(seed, at) + added));
	return sum;
}

/* The argument is in MiB. The test judges the reply, which is printed. */
JOB(sleep_once)
{
	size_t size_bytes = strtoull(job_argument, NULL, 10) * MIB;
	char *block = marked_block(size_bytes);
	uint64_t before = unforked_bytes();
	self_sleep();
	printf("%s", self_sleep_reply);
	EQUAL(unforked_bytes() - before, job_stats(0).sleeping_bytes);
	marked_expect(block, size_bytes, 1);
	marked_write(block, size_bytes, 2);
	EQUAL(unforked_bytes(), before);
}

/* SIMGPU_CONTEXT_BYTES=300M, with a floor. */
JOB(a_sleeping_job_leaves_the_card_and_copies_only_data)
{
	char *marked = marked_block(20 * MIB);
	char *untouched = job_malloc(100 * MIB);
	char *filled = job_malloc(100 * MIB);
	OK(cudaMemset(filled, 7, 100 * MIB));
	OK(cudaFree(marked_block(200 * MIB)));
	COMPARE(simgpu_used_bytes(0), >, 1000 * MIB);
	uint64_t before = unforked_bytes();

	CHECK(self_sleep());
	COMPARE(simgpu_used_bytes(0), <, (300 + 64) * MIB);
	EQUAL(job_stats(0).held_bytes, 0);
	EQUAL(self_sleep_figure("moved_bytes"), 220 * MIB);
	EQUAL(unforked_bytes() - before, 20 * MIB);

	pid_t child = fork();
	if (child == 0)
		_exit(unforked_bytes() != 0);
	int status;
	EQUAL(waitpid(child, &status, 0), child);
	EQUAL(status, 0);

	marked_expect(marked, 20 * MIB, 1);
	job_expect(untouched, 100 * MIB, 0xa5);
	job_expect(filled, 100 * MIB, 7);
	EQUAL(unforked_bytes(), before);
}

/* The graph adds to a block, and sums it through a pointer that is stored. */
JOB(a_graph_and_stored_pointers_outlast_sleeps)
{
	const size_t size_bytes = 4096;
	char *data = (char *)job_malloc(2 * PAGE) + PAGE - size_bytes / 2;
	char **pointer = job_malloc(sizeof(data));
	uint64_t *sum = job_malloc_on(sizeof(*sum), NULL);
	OK(cudaMemcpy(pointer, &data, sizeof(data), cudaMemcpyHostToDevice));
	OK(marked_launch(SIMGPU_WRITE, ADDRESS(data), size_bytes, 3, NULL));
	OK(cudaDeviceSynchronize());

	CUgraph graph;
	CUgraphExec replay;
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	OK(marked_launch(SIMGPU_ADD, ADDRESS(data), size_bytes, 1, stream));
	CHECK(!self_sleep());
	CHECK(strstr(self_sleep_reply, "capturing a graph"));
	OK(marked_launch(SIMGPU_FOLLOW, ADDRESS(pointer), size_bytes,
			 ADDRESS(sum), stream));
	OK(cuStreamEndCapture(stream, &graph));
	OK(cuGraphInstantiateWithFlags(&replay, graph, 0));

	for (uint8_t round = 1; round <= 3; round++) {
		CHECK(self_sleep());
		EQUAL(job_stats(0).held_bytes, 0);
		OK(cuGraphLaunch(replay, stream));
		OK(cuStreamSynchronize(stream));
		EQUAL(read_word(sum),
		      checksum_of_pattern(3, round, size_bytes));
	}
}

JOB(a_free_drops_its_copy_and_does_not_wake)
{
	char *kept = marked_block(2 * PAGE);
	char *plain = marked_block(2 * PAGE);
	char *ordered = job_malloc_on(2 * PAGE, NULL);
	marked_write(ordered, 2 * PAGE, 1);
	char *small = marked_block(3000);
	uint64_t before = unforked_bytes();
	CHECK(self_sleep());
	EQUAL(unforked_bytes() - before, 7 * PAGE);

	OK(cuMemFree(ADDRESS(plain)));
	OK(cuMemFreeAsync(ADDRESS(ordered), NULL));
	OK(cuMemFree(ADDRESS(small)));
	EVENTUALLY(job_stats(0).sleeping_bytes == 2 * PAGE);
	EQUAL(unforked_bytes() - before, 2 * PAGE);
	EQUAL(job_stats(0).wakes, 0);
	marked_expect(kept, 2 * PAGE, 1);
	EQUAL(job_stats(0).wakes, 1);
}

JOB(a_reset_drops_the_copy_and_does_not_wake)
{
	marked_block(4 * PAGE);
	uint64_t before = unforked_bytes();
	CHECK(self_sleep());
	uint64_t create_count = simgpu_call_count("cuMemCreate");
	OK(cudaDeviceReset());
	EQUAL(unforked_bytes(), before);
	EQUAL(simgpu_call_count("cuMemCreate"), create_count);
	EQUAL(job_stats(0).wakes, 0);
	marked_expect(marked_block(PAGE), PAGE, 1);
}

static char *exit_block;

static void
use_block_at_exit(void)
{
	if (strcmp(job_argument, "reads") == 0)
		marked_expect(exit_block, PAGE, 1);
	OK(cudaFree(exit_block));
}

JOB(exit_while_asleep)
{
	atexit(use_block_at_exit);
	exit_block = marked_block(PAGE);
	CHECK(self_sleep());
}

static CUstream
stream_of_kind(const char *kind)
{
	CUstream stream;
	CUcontext context;
	if (strcmp(kind, "green") == 0) {
		OK(cuGreenCtxStreamCreate(&stream, job_green_context(),
					  CU_STREAM_NON_BLOCKING, 0));
		return stream;
	}
	if (strcmp(kind, "second") == 0)
		OK(job_create_context(&context));
	if (strcmp(kind, "peer") == 0) {
		OK(cuCtxGetCurrent(&context));
		job_enter_primary(1);
		OK(cuCtxEnablePeerAccess(context, 0));
	}
	OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	return stream;
}

/* Its kernel runs until the first word of `flag` is 1, and then adds. */
static void
start_waiting_kernel(char *flag, char *data, CUstream stream)
{
	OK(marked_launch(SIMGPU_SPIN, ADDRESS(flag), 1, 0, stream));
	OK(marked_launch(SIMGPU_ADD, ADDRESS(data), 8, 1, stream));
}

static char *
zeroed_block(void)
{
	char *block = job_malloc(PAGE);
	OK(cudaMemset(block, 0, PAGE));
	OK(cudaDeviceSynchronize());
	return block;
}

static void
end_waiting_kernel(char *flag, CUstream stream)
{
	OK(cuMemsetD32Async(ADDRESS(flag), 1, 1, stream));
	OK(cuStreamSynchronize(stream));
}

/* The argument says which context the kernel is in. */
JOB(a_kernel_that_waits_for_a_later_launch_keeps_the_job_awake)
{
	char *flag = zeroed_block();
	char *data = zeroed_block();
	CUstream other = job_stream(SIMGPU_LAZY);
	CUstream stream = stream_of_kind(job_argument);
	start_waiting_kernel(flag, data, stream);
	CHECK(!self_sleep());
	CHECK(strstr(self_sleep_reply, "has work on the GPU"));
	EQUAL(job_stats(0).sleeps, 0);

	end_waiting_kernel(flag, other);
	OK(cuStreamSynchronize(stream));
	CHECK(self_sleep());
	EQUAL(job_stats(0).held_bytes, 0);
	EQUAL(read_word(data), 0x0101010101010101);
}

/* It is fed through the host's memory, and the job makes no call meanwhile. */
JOB(a_persistent_kernel_keeps_the_job_awake)
{
	char *data = zeroed_block();
	_Atomic uint32_t *flag;
	OK(cuMemHostAlloc((void **)&flag, sizeof(*flag), 0));
	*flag = 0;
	CUstream stream = job_stream(SIMGPU_BACKGROUND);
	start_waiting_kernel((char *)flag, data, stream);
	CHECK(!self_sleep());
	EQUAL(job_stats(0).sleeps, 0);

	*flag = 1;
	OK(cuStreamSynchronize(stream));
	CHECK(self_sleep());
	EQUAL(read_word(data), 0x0101010101010101);
}

static struct {
	CUcontext context;
	CUstream stream;
	char *flag;
	pthread_t threads[2];
	atomic_int started_count;
} ending;

static void *
end_context(void *unused)
{
	ending.started_count++;
	OK(cuCtxDestroy(ending.context));
	return unused;
}

static void *
release_kernel(void *unused)
{
	ending.started_count++;
	end_waiting_kernel(ending.flag, ending.stream);
	return unused;
}

/* Once the job has started, only a pause asks for the number of devices. */
static bool
is_first_call_of_pause(const char *call)
{
	static atomic_flag has_come = ATOMIC_FLAG_INIT;
	return strcmp(call, "cuDeviceGetCount") == 0 &&
	       !atomic_flag_test_and_set(&has_come);
}

static CUresult
end_context_in_pause(const char *call)
{
	if (!is_first_call_of_pause(call))
		return CUDA_SUCCESS;
	OK(pthread_create(&ending.threads[0], NULL, end_context, NULL));
	OK(pthread_create(&ending.threads[1], NULL, release_kernel, NULL));
	EVENTUALLY(ending.started_count == 2);
	job_sleep_ms(50);
	return CUDA_SUCCESS;
}

JOB(a_call_is_not_held_up_by_a_context_that_waits_for_it)
{
	ending.flag = zeroed_block();
	char *data = zeroed_block();
	ending.stream = job_stream(SIMGPU_LAZY);
	start_waiting_kernel(ending.flag, data, stream_of_kind("second"));
	OK(cuCtxPopCurrent(&ending.context));
	simgpu_intercept(end_context_in_pause);
	CHECK(!self_sleep());
	EVENTUALLY(ending.started_count == 2);
	for (int i = 0; i < 2; i++)
		OK(pthread_join(ending.threads[i], NULL));
	EQUAL(read_word(data), 0x0101010101010101);
}

static CUresult
load_in_pause(const char *call)
{
	if (is_first_call_of_pause(call))
		CHECK(dlopen(job_argument, RTLD_NOW));
	return CUDA_SUCCESS;
}

/* The argument is the library's path. */
JOB(load_a_library_as_the_gate_closes)
{
	char *block = marked_block(PAGE);
	simgpu_intercept(load_in_pause);
	self_sleep();
	printf("%s", self_sleep_reply);
	marked_expect(block, PAGE, 1);
}

static CUresult
replace_in_sleep(const char *call)
{
	static atomic_int count;
	if (strcmp(call, "cuMemcpyDtoHAsync") == 0 && ++count == 10)
		OK(rename("later", job_argument));
	return CUDA_SUCCESS;
}

/* Early in the sleep, the file "later" replaces the one that is named. */
JOB(replace_a_file_while_falling_asleep)
{
	char *block = marked_block(100 * MIB);
	simgpu_intercept(replace_in_sleep);
	self_sleep();
	printf("%s", self_sleep_reply);
	marked_expect(block, 100 * MIB, 1);
}

static void
pass(int descriptor, void *bytes, size_t size_bytes, bool writes)
{
	EQUAL(writes ? write(descriptor, bytes, size_bytes)
		     : read(descriptor, bytes, size_bytes),
	      size_bytes);
}

static _Noreturn void
read_and_rewrite(int descriptor)
{
	CUipcMemHandle handles[2];
	pass(descriptor, handles, sizeof(handles), false);
	job_enter_primary(0);
	for (int i = 0; i < 2; i++) {
		CUdeviceptr block;
		size_t size_bytes = i ? 3000 : 2 * PAGE;
		OK(cuIpcOpenMemHandle(&block, handles[i],
				      CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
		marked_expect((void *)block, size_bytes, 1);
		marked_write((void *)block, size_bytes, 2);
	}
	_exit(0);
}

JOB(a_reader_uses_exported_blocks_while_their_owner_sleeps)
{
	int ends[2];
	OK(pipe(ends));
	pid_t reader = fork();
	if (reader == 0) {
		close(ends[1]);
		read_and_rewrite(ends[0]);
	}
	char *own = marked_block(2 * PAGE);
	char *large = marked_block(2 * PAGE);
	char *small = marked_block(3000);
	CUipcMemHandle handles[2];
	OK(cuIpcGetMemHandle(&handles[0], ADDRESS(large)));
	OK(cuIpcGetMemHandle(&handles[1], ADDRESS(small)));
	CHECK(self_sleep());
	EQUAL(self_sleep_figure("moved_bytes"), 2 * PAGE);
	EQUAL(self_sleep_figure("shared"), 3 * PAGE);

	pass(ends[1], handles, sizeof(handles), true);
	int status;
	EQUAL(waitpid(reader, &status, 0), reader);
	EQUAL(status, 0);
	EQUAL(job_stats(0).wakes, 0);
	marked_expect(own, 2 * PAGE, 1);
	marked_expect(large, 2 * PAGE, 2);
	marked_expect(small, 3000, 2);
}

/* The simulator gives no dma-buf, but the pool cannot wait to be told that. */
static void
share_pages(void)
{
	int descriptor;
	cuMemGetHandleForAddressRange(&descriptor, ADDRESS(job_malloc(PAGE)),
				      PAGE, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD,
				      0);
	CUmemGenericAllocationHandle multicast;
	CUmulticastObjectProp properties = {2, .size = 2 * PAGE};
	OK(cuMulticastCreate(&multicast, &properties));
	for (int device = 0; device < 2; device++)
		OK(cuMulticastAddDevice(multicast, device));
	OK(cuMulticastBindAddr(multicast, 0, ADDRESS(job_malloc_on(PAGE, NULL)),
			       PAGE, 0));
}

static void
take_graph_memory(size_t size_bytes)
{
	CUgraph graph;
	CUgraphExec replay;
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	job_malloc_on(size_bytes, stream);
	OK(cuStreamEndCapture(stream, &graph));
	OK(cuGraphInstantiateWithFlags(&replay, graph, 0));
	OK(cuGraphLaunch(replay, stream));
}

/* The test judges the reply, which is printed. */
JOB(sleep_with_memory_of_every_kind)
{
	char *block = marked_block(5 * PAGE);
	share_pages();
	take_graph_memory(32 * MIB);
	CUarray array;
	OK(cuArrayCreate(&array, &(CUDA_ARRAY_DESCRIPTOR){
					 2048, 1024, CU_AD_FORMAT_FLOAT, 1}));
	CUmemGenericAllocationHandle handle;
	OK(cuMemCreate(&handle, 12 * MIB,
		       &(CUmemAllocationProp){
			       .type = CU_MEM_ALLOCATION_TYPE_PINNED,
			       .location.type = CU_MEM_LOCATION_TYPE_DEVICE},
		       0));
	void *other;
	OK(cudaMallocManaged(&other, 14 * MIB, cudaMemAttachGlobal));
	OK(cudaMallocFromPoolAsync(&other, 64 * MIB, job_memory_pool(), NULL));
	OK(cudaDeviceSynchronize());
	CHECK(self_sleep());
	printf("%s", self_sleep_reply);
	marked_expect(block, 5 * PAGE, 1);
}

static CUresult
fill_second_card(const char *call)
{
	return strcmp(call, "cuMemCreate") == 0 &&
			       simgpu_used_bytes(1) > 2 * PAGE
		       ? CUDA_ERROR_OUT_OF_MEMORY
		       : CUDA_SUCCESS;
}

/* POOL_WAKE_TIMEOUT_MS=0. Each card has a module of one page. */
JOB(a_wake_takes_the_pages_of_both_cards_or_none)
{
	char *blocks[2];
	for (int device = 0; device < 2; device++) {
		OK(cudaSetDevice(device));
		blocks[device] = marked_block(4 * PAGE);
	}
	CHECK(self_sleep());
	simgpu_intercept(fill_second_card);
	EQUAL(cuMemsetD8(ADDRESS(blocks[1]), 0, 1), CUDA_ERROR_OUT_OF_MEMORY);
	simgpu_intercept(NULL);
	for (int device = 0; device < 2; device++)
		EQUAL(simgpu_used_bytes(device), PAGE);
	for (int device = 0; device < 2; device++) {
		OK(cudaSetDevice(device));
		marked_expect(blocks[device], 4 * PAGE, 1);
	}
}

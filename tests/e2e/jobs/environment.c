/* Jobs for unusual environments, and for pointers that are not the pool's. */
#include <dlfcn.h>
#include <link.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job.h"

static void
free_by(void *block, bool is_ordered, cudaStream_t stream)
{
	OK(is_ordered ? cudaFreeAsync(block, stream) : cudaFree(block));
}

static void *
allocate_in_a_graph(cudaStream_t stream)
{
	cudaGraph_t graph;
	cudaGraphExec_t executable;
	OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	void *block = job_malloc_on(4 * MIB, stream);
	OK(cudaStreamEndCapture(stream, &graph));
	OK(cudaGraphInstantiate(&executable, graph, 0));
	OK(cudaGraphLaunch(executable, stream));
	OK(cudaStreamSynchronize(stream));
	return block;
}

JOB(every_kind_of_pointer_can_be_freed_either_way)
{
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	for (int is_ordered = 0; is_ordered < 2; is_ordered++) {
		free_by(NULL, is_ordered, stream);
		for (int i = 0; i < JOB_SIZE_COUNT; i++) {
			free_by(job_malloc(job_sizes[i]), is_ordered, stream);
			free_by(job_malloc_on(job_sizes[i], stream), is_ordered,
				stream);
		}
		void *block;
		size_t pitch;
		OK(cudaMallocPitch(&block, &pitch, 4096, 1024));
		free_by(block, is_ordered, stream);
		free_by(allocate_in_a_graph(stream), is_ordered, stream);
		OK(cudaMallocManaged(&block, MIB, cudaMemAttachGlobal));
		OK(cudaFree(block));
	}
	OK(cudaDeviceSynchronize());
	OK(cuDeviceGraphMemTrim(0));
	OK(job_release());
	EQUAL(job_stats(0).live_bytes, 0);
	EQUAL(job_stats(0).held_bytes, 0);
	EQUAL(simgpu_used_bytes(0), 0);
}

/* Under POOL_LIMIT=1G. */
JOB(retains_and_releases_that_sometimes_fail_leave_no_charge)
{
	static const char *const names[] = {"cuDevicePrimaryCtxRetain",
					    "cuDevicePrimaryCtxRelease",
					    "cuDevicePrimaryCtxGetState"};
	OK(cuInit(0));
	for (int round = 0; round < 100; round++) {
		const char *name = names[round % 3];
		simgpu_fail_call(name, 1 + round / 3 % 3, CUDA_ERROR_UNKNOWN);
		CUcontext context;
		CUdeviceptr block;
		if (cuDevicePrimaryCtxRetain(&context, 0) != CUDA_SUCCESS)
			OK(cuDevicePrimaryCtxRetain(&context, 0));
		OK(cuCtxSetCurrent(context));
		OK(cuMemAlloc(&block, 600 * MIB));
		if (cuDevicePrimaryCtxRelease(0) != CUDA_SUCCESS)
			OK(cuDevicePrimaryCtxRelease(0));
		simgpu_fail_call(name, 0, CUDA_SUCCESS);
		EQUAL(job_stats(0).held_bytes, 0);
		EQUAL(simgpu_used_bytes(0), 0);
	}
}

JOB(name_the_decimal_point_and_the_cap)
{
	CHECK(setlocale(LC_NUMERIC, ""));
	job_malloc(MIB);
	printf("%s %llu\n", localeconv()->decimal_point,
	       (unsigned long long)job_stats(0).cap_bytes);
}

JOB(name_each_card)
{
	int count;
	OK(cuInit(0));
	OK(cuDeviceGetCount(&count));
	for (int device = 0; device < count; device++) {
		CUuuid uuid;
		OK(cuDeviceGetUuid(&uuid, device));
		printf("GPU-");
		for (int i = 0; i < 4; i++)
			printf("%02x", (unsigned char)uuid.bytes[i]);
		putchar('\n');
	}
}

static void *
look_up_for_ever(void *unused)
{
	(void)unused;
	for (;;)
		CHECK(dlsym(RTLD_DEFAULT, "cuMemAlloc_v2"));
	return NULL;
}

static int
stop_at_once(struct dl_phdr_info *library, size_t size, void *unused)
{
	(void)library;
	(void)size;
	(void)unused;
	return 1;
}

/* glibc does not free that lock in a child. dlopen and C++'s throw take it. */
JOB(a_child_never_inherits_the_loaders_lock_from_us)
{
	job_malloc(3000);
	pthread_t thread;
	OK(pthread_create(&thread, NULL, look_up_for_ever, NULL));
	for (int i = 0; i < 100; i++) {
		pid_t child = fork();
		if (child == 0) {
			alarm(20);
			_exit(dl_iterate_phdr(stop_at_once, NULL) != 1);
		}
		int status;
		EQUAL(waitpid(child, &status, 0), child);
		EQUAL(status, 0);
	}
	_exit(0);
}

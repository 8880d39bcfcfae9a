/* Jobs beside other libraries that watch or replace the driver's calls. */
#include <dlfcn.h>
#include <stdio.h>

#include "entry_points.h"

/* From UCX's ucm/api/ucm.h. */
#define UCX_ALLOCATION (1 << 20)
#define UCX_FREE (1 << 21)

struct ucx_event {
	void *address;
	size_t size_bytes;
};

static struct ucx_event latest[2];
static int event_counts[2];

static void
note_event(int type, const struct ucx_event *event, void *unused)
{
	(void)unused;
	latest[type == UCX_FREE] = *event;
	event_counts[type == UCX_FREE]++;
}

static void
install_ucx_hooks(void)
{
	char path[4096];
	snprintf(path, sizeof(path), "%s/libucs.so.0", job_argument);
	void *ucx = dlopen(path, RTLD_LAZY | RTLD_GLOBAL);
	snprintf(path, sizeof(path), "%s/ucx/libucm_cuda.so.0", job_argument);
	CHECK(ucx && dlopen(path, RTLD_LAZY));
	int (*set_handler)(int, int, __typeof__(note_event) *, void *) =
		dlsym(ucx, "ucm_set_event_handler");
	OK(set_handler(UCX_ALLOCATION | UCX_FREE, 0, note_event, NULL));
}

static void
expect_seen(int kind, CUdeviceptr block, size_t size_bytes)
{
	EQUAL(event_counts[kind], 1);
	EQUAL(latest[kind].address, block);
	EQUAL(latest[kind].size_bytes, size_bytes);
	event_counts[kind] = 0;
}

static void
expect_all_seen(CUresult (*alloc)(CUdeviceptr *, size_t),
		CUresult (*release)(CUdeviceptr))
{
	CUdeviceptr block;
	event_counts[0] = event_counts[1] = 0;
	for (int i = 0; i < 2 * JOB_SIZE_COUNT; i++) {
		size_t size_bytes = job_sizes[i / 2];
		OK(alloc(&block, size_bytes));
		expect_seen(0, block, size_bytes);
		EQUAL(job_stats(0).live_bytes, size_bytes);
		OK(release(block));
		expect_seen(1, block, size_bytes);
	}
	EQUAL(alloc(&block, 2 * GIB), CUDA_ERROR_OUT_OF_MEMORY);
}

static CUresult
linked_alloc(CUdeviceptr *block, size_t size_bytes)
{
	return cuMemAlloc(block, size_bytes);
}

static CUresult
linked_free(CUdeviceptr block)
{
	return cuMemFree(block);
}

/* The argument is the folder of UCX's libraries. POOL_LIMIT=1G. */
JOB(ucx_sees_each_block_of_the_job)
{
	void *alloc;
	void *release;
	job_enter_primary(0);
	/* A runtime has found these long before MPI starts. */
	OK(cuGetProcAddress("cuMemAlloc", &alloc, 3020, 0, NULL));
	OK(cuGetProcAddress("cuMemFree", &release, 3020, 0, NULL));
	install_ucx_hooks();
	expect_all_seen(alloc, release);
	expect_all_seen(linked_alloc, linked_free);
}

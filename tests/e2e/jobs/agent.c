/*
 * A process that a test steers, for what takes several processes. It reads one
 * command a line, and answers with numbers: first the driver's result.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job.h"

#define MAX_WORDS 16

/* A handle travels as eight numbers. */
static uint64_t in[MAX_WORDS];
static uint64_t out[MAX_WORDS];
static const char *text; /* The first operand. */
static CUstream held;

static int
do_alloc(void)
{
	return cuMemAlloc((CUdeviceptr *)&out[0], in[0]);
}

static int
do_alloc_ordered(void)
{
	return cuMemAllocAsync((CUdeviceptr *)&out[0], in[0], NULL);
}

static int
do_free(void)
{
	return cuMemFree(in[0]);
}

static int
do_free_ordered(void)
{
	return cuMemFreeAsync(in[0], NULL);
}

/* ADDRESS SIZE VALUE. Unlike a copy, a fill needs access as a kernel does. */
static int
do_write(void)
{
	CUresult result = cuMemsetD8(in[0], (unsigned char)in[2], in[1]);
	return (int)(result ? result : cuCtxSynchronize());
}

static int
do_queue_write(void)
{
	held = job_stream(SIMGPU_HELD);
	return cuMemsetD8Async(in[0], (unsigned char)in[2], in[1], held);
}

static int
do_wait(void)
{
	return cuCtxSynchronize();
}

/* Gives the lowest and the highest byte. */
static int
do_read(void)
{
	unsigned char *bytes = malloc(in[1]);
	CHECK(bytes);
	CUresult result = cuMemcpyDtoH(bytes, in[0], in[1]);
	out[0] = out[1] = result ? 0 : bytes[0];
	if (!result && memcmp(bytes, bytes + 1, in[1] - 1) != 0) {
		for (size_t i = 0; i < in[1]; i++) {
			out[0] = min_u64(out[0], bytes[i]);
			out[1] = max_u64(out[1], bytes[i]);
		}
	}
	free(bytes);
	return result;
}

static int
do_export(void)
{
	return cuIpcGetMemHandle((CUipcMemHandle *)out, in[0]);
}

static int
do_open(void)
{
	CUipcMemHandle handle;
	memcpy(&handle, in, sizeof(handle));
	return cuIpcOpenMemHandle((CUdeviceptr *)&out[0], handle,
				  CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
}

static int
do_close(void)
{
	return cuIpcCloseMemHandle(in[0]);
}

static int
do_range(void)
{
	return cuMemGetAddressRange((CUdeviceptr *)&out[0], (size_t *)&out[1],
				    in[0]);
}

/* Asks in both ways, and gives the answer of the one that cannot fail too. */
static int
do_attribute(void)
{
	CUpointer_attribute attribute = (CUpointer_attribute)in[1];
	OK(cuPointerGetAttributes(1, &attribute, (void *[]){&out[1]}, in[0]));
	return cuPointerGetAttribute(&out[0], attribute, in[0]);
}

static int
do_sync_memops(void)
{
	return cuPointerSetAttribute(&(int){1},
				     CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, in[0]);
}

static int
do_retain(void)
{
	CUmemGenericAllocationHandle handle;
	return cuMemRetainAllocationHandle(&handle, (void *)in[0]);
}

static int
do_use(void)
{
	OK(cudaSetDevice((int)in[0]));
	OK(cudaFree(NULL));
	OK(cuCtxGetCurrent((CUcontext *)&out[0]));
	return cuDeviceGetDefaultMemPool((CUmemoryPool *)&out[1], (int)in[0]);
}

static int
do_enable_peer(void)
{
	return cudaDeviceEnablePeerAccess((int)in[0], 0);
}

static int
do_reset(void)
{
	OK(cudaDeviceReset());
	return cudaFree(NULL);
}

static int
do_begin_capture(void)
{
	held = job_stream(SIMGPU_LAZY);
	return cuStreamBeginCapture(held, CU_STREAM_CAPTURE_MODE_RELAXED);
}

static int
do_end_capture(void)
{
	CUgraph graph;
	return cuStreamEndCapture(held, &graph);
}

/* Gives what the pool still holds afterwards. */
static int
do_release(void)
{
	int status = job_release();
	out[0] = job_stats(0).held_bytes;
	out[1] = job_stats(0).live_bytes;
	return status;
}

/* What sharing opens. The background thread has named files open at times. */
static bool
is_socket_or_memory(int folder, const char *name)
{
	struct stat status;
	return fstatat(folder, name, &status, 0) == 0 &&
	       (S_ISSOCK(status.st_mode) || status.st_nlink == 0);
}

static int
do_objects(void)
{
	struct simgpu_objects objects;
	simgpu_count_objects(&objects);
	out[0] = objects.handles;
	out[1] = objects.mappings;
	out[2] = objects.reservations;
	DIR *folder = opendir("/proc/self/fd");
	CHECK(folder);
	for (struct dirent *entry; (entry = readdir(folder));)
		out[3] += is_socket_or_memory(dirfd(folder), entry->d_name);
	return closedir(folder);
}

/* NAME NTH, where the name may be "host". Gives the count of calls so far. */
static int
do_fail(void)
{
	if (strcmp(text, "host") == 0) {
		uint64_t (*arm)(uint64_t) =
			dlsym(RTLD_DEFAULT, "host_failure_arm");
		CHECK(arm);
		out[0] = arm(in[1]);
	} else {
		simgpu_fail_call(text, in[1], CUDA_ERROR_OUT_OF_MEMORY);
		out[0] = simgpu_call_count(text);
	}
	return 0;
}

/* The child lives until the test closes our input, or for no time at all. */
static int
do_fork(void)
{
	int started[2];
	OK(pipe(started));
	pid_t child = fork();
	if (child == 0) {
		close(started[1]);
		if (in[0])
			poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, -1);
		_exit(0);
	}
	close(started[1]);
	CHECK(read(started[0], &(char){0}, 1) == 0);
	close(started[0]);
	int status = 0;
	if (!in[0])
		EQUAL(waitpid(child, &status, 0), child);
	return status;
}

static int
do_become(void)
{
	return seteuid((uid_t)in[0]);
}

static const struct {
	const char *name;
	int (*run)(void);
	int out_count;
} commands[] = {
	{"alloc", do_alloc, 1},
	{"alloc_ordered", do_alloc_ordered, 1},
	{"attribute", do_attribute, 2},
	{"become", do_become, 0},
	{"begin_capture", do_begin_capture, 0},
	{"close", do_close, 0},
	{"enable_peer", do_enable_peer, 0},
	{"end_capture", do_end_capture, 0},
	{"export", do_export, 8},
	{"fail", do_fail, 1},
	{"fork", do_fork, 0},
	{"free", do_free, 0},
	{"free_ordered", do_free_ordered, 0},
	{"objects", do_objects, 4},
	{"open", do_open, 1},
	{"queue_write", do_queue_write, 0},
	{"range", do_range, 2},
	{"read", do_read, 2},
	{"release", do_release, 2},
	{"reset", do_reset, 0},
	{"retain", do_retain, 0},
	{"sync_memops", do_sync_memops, 0},
	{"use", do_use, 2},
	{"wait", do_wait, 0},
	{"write", do_write, 0},
};

static void
run_command(char *line)
{
	const char *name = strsep(&line, " \n");
	text = line;
	for (int i = 0; line && i < MAX_WORDS; i++)
		in[i] = strtoull(strsep(&line, " \n"), NULL, 10);
	memset(out, 0, sizeof(out));

	size_t i = 0;
	while (strcmp(commands[i].name, name) != 0)
		CHECK(++i < sizeof(commands) / sizeof(*commands));
	printf("%d", commands[i].run());
	for (int word = 0; word < commands[i].out_count; word++)
		printf(" %" PRIu64, out[word]);
	printf("\n");
	fflush(stdout);
}

JOB(agent)
{
	OK(cudaFree(NULL));
	for (char line[512]; fgets(line, sizeof(line), stdin);)
		run_command(line);
}

#include "job.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define TOUCH_COUNT 8

const size_t job_sizes[JOB_SIZE_COUNT] = {3000, 600 * KIB, 9 * MIB + 512};
const char *job_argument = "";

static struct {
	const char *name;
	void (*run)(void);
} jobs[1024];
static size_t job_count;

void
job_register(const char *name, void (*run)(void))
{
	CHECK(job_count < sizeof(jobs) / sizeof(*jobs));
	jobs[job_count].name = name;
	jobs[job_count++].run = run;
}

void
job_fail(const char *file, int line, const char *text, uint64_t left,
	 uint64_t right)
{
	fprintf(stderr, "%s:%d: failed: %s (%" PRIu64 ", %" PRIu64 ")\n", file,
		line, text, left, right);
	_exit(1);
}

void
job_sleep_ms(int duration_ms)
{
	nanosleep(&(struct timespec){duration_ms / 1000,
				     duration_ms % 1000 * 1000000L},
		  NULL);
}

static int
count_samples(void)
{
	const char *path = getenv("POOL_LOG");
	CHECK(path);
	FILE *log = fopen(path, "r");
	CHECK(log);
	int count = 0;
	char *line = NULL;
	for (size_t capacity = 0; getline(&line, &capacity, log) > 0;)
		count += strstr(line, "\"type\":\"sample\"") != NULL;
	free(line);
	fclose(log);
	return count;
}

void
job_wait_for_ticks(int count)
{
	/* A tick is known to be whole only between two samples. */
	int wanted = count_samples() + count + 1;
	EVENTUALLY(count_samples() >= wanted);
}

static void *
preloaded(const char *name)
{
	void *function = dlsym(RTLD_DEFAULT, name);
	CHECK(function);
	return function;
}

#define PRELOADED(name) ((__typeof__(name) *)preloaded(#name))

struct vrampool_stats
job_stats(int device)
{
	struct vrampool_stats stats;
	OK(PRELOADED(vrampool_get_stats)(device, &stats, sizeof(stats)));
	return stats;
}

enum vrampool_status
job_defragment(void)
{
	return PRELOADED(vrampool_defragment)(VRAMPOOL_ALL_DEVICES);
}

enum vrampool_status
job_release(void)
{
	return PRELOADED(vrampool_release)(VRAMPOOL_ALL_DEVICES);
}

void *
job_malloc(size_t size_bytes)
{
	void *block;
	OK(cudaMalloc(&block, size_bytes));
	EQUAL((uintptr_t)block % 512, 0);
	return block;
}

void *
job_malloc_on(size_t size_bytes, cudaStream_t stream)
{
	void *block;
	OK(cudaMallocAsync(&block, size_bytes, stream));
	return block;
}

cudaStream_t
job_stream(enum simgpu_pace pace)
{
	cudaStream_t stream;
	OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
	OK(simgpu_set_pace(stream, pace));
	return stream;
}

cudaMemPool_t
job_memory_pool(void)
{
	cudaMemPool_t pool;
	struct cudaMemPoolProps properties = {
		.allocType = cudaMemAllocationTypePinned,
		.location = {.type = cudaMemLocationTypeDevice}};
	uint64_t never = UINT64_MAX;
	OK(cudaMemPoolCreate(&pool, &properties));
	OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold,
				   &never));
	return pool;
}

static size_t
touch_offset(size_t size_bytes, size_t touch)
{
	return (size_bytes - 1) * touch / (TOUCH_COUNT - 1);
}

void
job_write(void *block, size_t size_bytes, int value, cudaStream_t stream)
{
	for (size_t i = 0; i < TOUCH_COUNT; i++)
		OK(cudaMemsetAsync((char *)block + touch_offset(size_bytes, i),
				   value, 1, stream));
}

void
job_expect(const void *block, size_t size_bytes, int value)
{
	for (size_t i = 0; i < TOUCH_COUNT; i++) {
		unsigned char found;
		OK(cudaMemcpy(&found,
			      (const char *)block + touch_offset(size_bytes, i),
			      1, cudaMemcpyDeviceToHost));
		EQUAL(found, value);
	}
}

uint64_t
job_free_mib(void)
{
	size_t free_bytes;
	size_t total_bytes;
	OK(cudaMemGetInfo(&free_bytes, &total_bytes));
	return free_bytes / MIB;
}

void
job_serve(uint64_t (*obey)(const char *verb, uint64_t number))
{
	for (char line[64]; fgets(line, sizeof(line), stdin);) {
		char *space = strchr(line, ' ');
		CHECK(space);
		*space = '\0';
		printf("%llu\n", (unsigned long long)obey(
					 line, strtoull(space + 1, NULL, 10)));
		fflush(stdout);
	}
}

void
job_rendezvous(const char *line)
{
	char answer[16];
	printf("%s\n", line);
	fflush(stdout);
	CHECK(fgets(answer, sizeof(answer), stdin));
}

int
main(int count, char **arguments)
{
	if (count > 2)
		job_argument = arguments[2];
	for (size_t i = 0; count > 1 && i < job_count; i++) {
		if (strcmp(jobs[i].name, arguments[1]) == 0) {
			jobs[i].run();
			return 0;
		}
	}
	fprintf(stderr, "there is no such job\n");
	return 2;
}

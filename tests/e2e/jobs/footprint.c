/* What the pool asks of the host: its memory, and its C library. */
#include <gnu/libc-version.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "job.h"

#define CHURN_SLOTS 512
#define CHURN_ROUNDS 10

struct footprint {
	uint64_t mapped_bytes; /* This includes reserved device addresses. */
	uint64_t resident_bytes;
};

static struct footprint
measure(void)
{
	char line[256];
	FILE *file = fopen("/proc/self/statm", "r");
	CHECK(file && fgets(line, sizeof(line), file));
	fclose(file);
	uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);
	char *rest;
	uint64_t mapped_bytes = strtoull(line, &rest, 10) * page_bytes;
	return (struct footprint){mapped_bytes,
				  strtoull(rest, NULL, 10) * page_bytes};
}

/* The argument is the size of a block. */
JOB(a_million_blocks_cost_little_host_memory)
{
	const uint64_t count = 1000000;
	size_t size_bytes = strtoull(job_argument, NULL, 10);
	job_malloc(size_bytes);
	uint64_t before_bytes = measure().resident_bytes;
	for (uint64_t i = 0; i < count; i++)
		job_malloc(size_bytes);
	uint64_t grown_bytes = measure().resident_bytes - before_bytes;
	printf("%.1f bytes per block\n", (double)grown_bytes / (double)count);
	COMPARE(grown_bytes, <=, 128 * count);
}

static uint64_t
below(uint64_t limit)
{
	static uint64_t seed = 1;
	seed = seed * 6364136223846793005u + 1442695040888963407u;
	return (seed >> 24) % limit;
}

static void
churn(uint64_t pair_count)
{
	static const size_t limits[] = {2 * KIB, 256 * KIB, MIB, 12 * MIB};
	static void *blocks[CHURN_SLOTS];
	static cudaStream_t streams[4];
	for (uint64_t i = 0; i < pair_count; i++) {
		cudaStream_t *stream = &streams[below(4)];
		if (*stream && below(4096) == 0) {
			OK(cudaStreamDestroy(*stream));
			*stream = NULL;
		}
		if (!*stream)
			*stream = job_stream(SIMGPU_LAZY);

		void **block = &blocks[below(CHURN_SLOTS)];
		if (*block)
			OK(below(16) ? cudaFreeAsync(*block, *stream)
				     : cudaFree(*block));
		size_t size_bytes = 1 + below(limits[below(4)]);
		*block = below(4) ? job_malloc_on(size_bytes, *stream)
				  : job_malloc(size_bytes);
		if (below(8192) == 0)
			OK(job_defragment());
	}
}

/* The argument is the number of pairs. The first tenth of them warms up. */
JOB(churn_grows_neither_host_memory_nor_addresses)
{
	uint64_t round_pairs = strtoull(job_argument, NULL, 10) / CHURN_ROUNDS;
	struct footprint warm = {0};
	uint64_t warm_reserved_bytes = 0;
	for (int round = 1; round <= CHURN_ROUNDS; round++) {
		churn(round_pairs);
		struct footprint now = measure();
		struct simgpu_objects objects;
		simgpu_count_objects(&objects);
		printf("%llu pairs: %llu KiB resident, %llu MiB mapped, %llu MiB reserved\n",
		       (unsigned long long)round_pairs * (unsigned)round,
		       (unsigned long long)(now.resident_bytes / KIB),
		       (unsigned long long)(now.mapped_bytes / MIB),
		       (unsigned long long)(objects.reserved_bytes / MIB));
		fflush(stdout);
		if (round == 1) {
			warm = now;
			warm_reserved_bytes = objects.reserved_bytes;
		}
		COMPARE(now.resident_bytes, <=, warm.resident_bytes + 2 * MIB);
		COMPARE(objects.reserved_bytes, <=, 2 * warm_reserved_bytes);
		COMPARE(objects.events, <, 256);
	}
}

JOB(name_the_c_library)
{
	job_malloc(3000);
	puts(gnu_get_libc_version());
}

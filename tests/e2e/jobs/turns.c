/* Jobs that cannot fit on a card together, for the tests of priorities. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "marked.h"

#define ROUND_COUNT 12

static void *blocks[2];
static size_t block_bytes;

static void
say(uint64_t number)
{
	printf("%llu\n", (unsigned long long)number);
	fflush(stdout);
}

/* Reads a line of tests/support/member.py, and gives its number, or 0. */
static uint64_t
hear(void)
{
	char line[64];
	if (!fgets(line, sizeof(line), stdin))
		return 0;
	char *number = line;
	while (*number && *number != ' ')
		number++;
	return strtoull(number, NULL, 10);
}

static uint64_t
seed_of(uint64_t round)
{
	return 1000 * (uint64_t)getpid() + round;
}

/* It rewrites its block in each round, and pauses for a time of its own. */
JOB(run_with_pauses)
{
	block_bytes = hear() * MIB;
	blocks[0] = job_malloc(block_bytes);
	marked_write(blocks[0], block_bytes, seed_of(0));
	say(1);
	unsigned state = (unsigned)hear();
	for (uint64_t round = 0; round < ROUND_COUNT; round++) {
		marked_expect(blocks[0], block_bytes, seed_of(round));
		marked_write(blocks[0], block_bytes, seed_of(round + 1));
		job_sleep_ms(rand_r(&state) % 100);
	}
	marked_expect(blocks[0], block_bytes, seed_of(ROUND_COUNT));
	say(ROUND_COUNT);
}

static void
expect_on_two_cards(void)
{
	for (int card = 0; card < 2; card++) {
		OK(cudaSetDevice(card));
		marked_expect(blocks[card], block_bytes, seed_of(card));
	}
}

JOB(use_two_cards)
{
	block_bytes = hear() * MIB;
	for (int card = 0; card < 2; card++) {
		OK(cudaSetDevice(card));
		blocks[card] = job_malloc(block_bytes);
		marked_write(blocks[card], block_bytes, seed_of(card));
	}
	say(1);
	while (hear()) {
		expect_on_two_cards();
		say(1);
	}
}

static void
expect_at_exit(void)
{
	if (!blocks[0])
		return;
	marked_expect(blocks[0], block_bytes, seed_of(0));
	say(1);
}

/* The handler is set before CUDA starts, so it runs after the library's. */
JOB(read_at_exit)
{
	OK(atexit(expect_at_exit));
	block_bytes = hear() * MIB;
	blocks[0] = job_malloc(block_bytes);
	marked_write(blocks[0], block_bytes, seed_of(0));
	say(1);
	hear();
}

/* It holds memory through the driver alone, with or without the library. */
JOB(hold)
{
	block_bytes = hear() * MIB;
	job_malloc(block_bytes);
	say(1);
	hear();
}

/* It grows by many small blocks. */
JOB(grow_in_steps)
{
	for (uint64_t count = hear(); count > 0; count--)
		job_malloc(8 * MIB);
	say(1);
	hear();
}

/* Its memory is its own mapping, which no sleep can move. */
JOB(hold_a_handle)
{
	job_malloc(2 * MIB);
	CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
					  .location.type =
						  CU_MEM_LOCATION_TYPE_DEVICE};
	CUmemGenericAllocationHandle handle;
	OK(cuMemCreate(&handle, hear() * MIB, &properties, 0));
	say(1);
	hear();
}

/* It makes no call while its work runs, which is until the test says so. */
JOB(run_endless_work)
{
	block_bytes = hear() * MIB;
	blocks[0] = job_malloc(block_bytes);
	cudaStream_t stream = job_stream(SIMGPU_STALLED);
	job_write(blocks[0], block_bytes, 7, stream);
	say(1);
	hear();
	simgpu_set_pace(stream, SIMGPU_LAZY);
	OK(cudaStreamSynchronize(stream));
	job_expect(blocks[0], block_bytes, 7);
}

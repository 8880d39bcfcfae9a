/* The stand-in for NCCL. One process drives both ranks, except where it forks.
 */
#include "support.h"

#include <string.h>
#include <unistd.h>

#include "simgpu/nccl/api.h"

#define RANKS 2
#define BLOCK_BYTES (8 * MIB)

static struct rank {
	struct communicator *communicator;
	CUstream stream;
	CUdeviceptr block;
} ranks[RANKS];

#define RANK_FOR_EACH(rank)                                                    \
	for (struct rank * (rank) = ranks; (rank) < ranks + RANKS; (rank)++)

static void
start_ranks(void)
{
	struct communicator *made[RANKS];
	start("1G,1G");
	OK(ncclCommInitAll(made, RANKS, NULL));
	for (int i = 0; i < RANKS; i++) {
		enter(i);
		ranks[i] = (struct rank){
			made[i],
			new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_LAZY),
			allocate(BLOCK_BYTES)};
	}
}

static void
end_ranks(void)
{
	RANK_FOR_EACH (rank)
		OK(ncclCommDestroy(rank->communicator));
}

static int
sum_bytes(const struct rank *rank, size_t count)
{
	return ncclAllReduce(rank->block, rank->block, count, NCCL_UINT8,
			     NCCL_SUM, rank->communicator, rank->stream);
}

static void
assert_holds(const struct rank *rank, size_t offset, const void *bytes,
	     size_t size)
{
	char found[8];
	OK(cuStreamSynchronize(rank->stream));
	OK(cuMemcpyDtoH(found, rank->block + offset, size));
	assert_memory_equal(found, bytes, size);
}

static void
a_collective_waits_on_its_stream_for_every_rank(void)
{
	start_ranks();
	OK(cuMemcpyHtoD(ranks[0].block, "root", 4));
	RANK_FOR_EACH (rank) {
		/* Even the root, which needs nothing from the other. */
		if (rank != ranks)
			FAILS(cuStreamQuery(ranks[0].stream), NOT_READY);
		OK(ncclBcast(rank->block, 4, NCCL_INT8, 0, rank->communicator,
			     rank->stream));
	}
	assert_holds(&ranks[1], 0, "root", 4);
	end_ranks();
}

static void
a_long_sum_reaches_its_last_element_and_no_further(void)
{
	size_t count = 2 * MIB + 3;
	start_ranks();
	RANK_FOR_EACH (rank) {
		OK(cuMemsetD8Async(rank->block, rank == ranks ? 1 : 2,
				   BLOCK_BYTES, rank->stream));
		OK(sum_bytes(rank, count));
	}
	assert_holds(&ranks[0], count - 2, "\3\3\1", 3);
	assert_holds(&ranks[1], count - 2, "\3\3\2", 3);
	assert_holds(&ranks[1], 0, "\3", 1);
	end_ranks();
}

static void
gathers_and_scatters_keep_the_order_of_ranks(void)
{
	start_ranks();
	OK(cuMemcpyHtoD(ranks[0].block, "\1\2\3\4", 4));
	OK(cuMemcpyHtoD(ranks[1].block, "\20\40\60\100", 4));
	RANK_FOR_EACH (rank) {
		CUdeviceptr at = rank->block;
		OK(ncclAllGather(at, at + 8, 2, NCCL_INT8, rank->communicator,
				 rank->stream));
		OK(ncclReduceScatter(at, at + 16, 2, NCCL_INT8, NCCL_SUM,
				     rank->communicator, rank->stream));
		OK(ncclReduce(at, at + 24, 1, NCCL_INT8, NCCL_SUM, 1,
			      rank->communicator, rank->stream));
	}
	RANK_FOR_EACH (rank)
		assert_holds(rank, 8, "\1\2\20\40", 4);
	assert_holds(&ranks[0], 16, "\21\42", 2);
	assert_holds(&ranks[1], 16, "\63\104", 2);
	assert_holds(&ranks[0], 24, "\xa5", 1);
	assert_holds(&ranks[1], 24, "\21", 1);
	end_ranks();
}

static void
each_type_is_reduced_by_its_own_arithmetic(void)
{
	static const struct {
		enum nccl_type type;
		enum nccl_operation operation;
		size_t size;
		uint64_t bits[RANKS], expected;
	} cases[] = {
		{NCCL_INT8, NCCL_MAX, 1, {0xff, 1}, 1},
		{NCCL_UINT8, NCCL_MAX, 1, {0xff, 1}, 0xff},
		{NCCL_INT32, NCCL_MEAN, 4, {(uint32_t)-9, 1}, (uint32_t)-4},
		{NCCL_UINT32, NCCL_PRODUCT, 4, {6, 7}, 42},
		{NCCL_INT64, NCCL_MIN, 8, {5, UINT64_MAX}, UINT64_MAX},
		{NCCL_UINT64, NCCL_SUM, 8, {UINT64_MAX - 2, 1}, UINT64_MAX - 1},
		/* 1.5 and -4; then subnormals; then an overflow. */
		{NCCL_FLOAT16, NCCL_SUM, 2, {0x3e00, 0xc400}, 0xc100},
		{NCCL_FLOAT16, NCCL_SUM, 2, {0x03ff, 0x0002}, 0x0401},
		{NCCL_FLOAT16, NCCL_SUM, 2, {0x7bff, 0x7bff}, 0x7c00},
		{NCCL_BFLOAT16, NCCL_PRODUCT, 2, {0x3fc0, 0xc080}, 0xc0c0},
		{NCCL_FLOAT32,
		 NCCL_MEAN,
		 4,
		 {0x3fc00000, 0xc0800000},
		 0xbfa00000},
		{NCCL_FLOAT64,
		 NCCL_MIN,
		 8,
		 {0x3ff8000000000000, 0xc010000000000000},
		 0xc010000000000000},
	};
	start_ranks();
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		RANK_FOR_EACH (rank) {
			OK(cuMemcpyHtoDAsync(rank->block,
					     &cases[i].bits[rank - ranks], 8,
					     rank->stream));
			OK(ncclAllReduce(rank->block, rank->block, 1,
					 cases[i].type, cases[i].operation,
					 rank->communicator, rank->stream));
		}
		RANK_FOR_EACH (rank)
			assert_holds(rank, 0, &cases[i].expected,
				     cases[i].size);
	}
	assert_int_equal(ncclAllReduce(1, 1, 1, 99, NCCL_SUM,
				       ranks[0].communicator, NULL),
			 NCCL_INVALID_ARGUMENT);
	assert_int_equal(
		ncclBcast(1, 1, NCCL_INT8, RANKS, ranks[0].communicator, NULL),
		NCCL_INVALID_ARGUMENT);
	end_ranks();
}

static void
a_captured_collective_replays(void)
{
	CUgraph graph;
	CUgraphExec executable;
	start_ranks();
	RANK_FOR_EACH (rank)
		OK(cuMemcpyHtoD(rank->block, "\1", 1));
	OK(cuStreamBeginCapture(ranks[1].stream,
				CU_STREAM_CAPTURE_MODE_GLOBAL));
	OK(sum_bytes(&ranks[1], 1));
	OK(cuStreamEndCapture(ranks[1].stream, &graph));
	OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
	for (int i = 0; i < 3; i++) {
		OK(cuGraphLaunch(executable, ranks[1].stream));
		OK(sum_bytes(&ranks[0], 1));
	}
	RANK_FOR_EACH (rank)
		assert_holds(rank, 0, "\10", 1);
	end_ranks();
}

static void
an_abort_ends_a_wait_and_tells_the_others(void)
{
	int status;
	start_ranks();
	OK(sum_bytes(&ranks[0], 3 * MIB));
	OK(ncclCommGetAsyncError(ranks[1].communicator, &status));
	OK(status);
	OK(ncclCommAbort(ranks[0].communicator));
	OK(cuStreamQuery(ranks[0].stream));
	OK(ncclCommGetAsyncError(ranks[1].communicator, &status));
	assert_int_equal(status, NCCL_REMOTE_ERROR);
	OK(ncclCommAbort(ranks[1].communicator));
}

static struct nccl_id id;
static int finished[2];

static struct rank *
join_and_sum(int number)
{
	struct rank *rank = &ranks[number];
	start("1G");
	rank->block = allocate(1);
	OK(ncclCommInitRank(&rank->communicator, RANKS, id, number));
	OK(cuMemsetD8Async(rank->block, 20 + number, 1, NULL));
	OK(sum_bytes(rank, 1));
	return rank;
}

static void
wait_for_the_sum(void)
{
	struct rank *rank = join_and_sum(1);
	assert_holds(rank, 0, &(char){41}, 1);
	OK(ncclCommDestroy(rank->communicator));
	assert_int_equal(write(finished[1], "", 1), 1);
}

static void
a_rank_takes_part_while_its_host_waits_elsewhere(void)
{
	OK(ncclGetUniqueId(&id));
	OK(pipe(finished));
	pid_t child = spawn(wait_for_the_sum);
	struct rank *rank = join_and_sum(0);
	assert_int_equal(read(finished[0], &(char){0}, 1), 1);
	assert_holds(rank, 0, &(char){41}, 1);
	OK(ncclCommDestroy(rank->communicator));
	join(child);
	assert_int_equal(ncclCommInitRank(&rank->communicator, RANKS, id, 0),
			 NCCL_SYSTEM_ERROR);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		ISOLATED(a_collective_waits_on_its_stream_for_every_rank),
		ISOLATED(a_long_sum_reaches_its_last_element_and_no_further),
		ISOLATED(gathers_and_scatters_keep_the_order_of_ranks),
		ISOLATED(each_type_is_reduced_by_its_own_arithmetic),
		ISOLATED(a_captured_collective_replays),
		ISOLATED(an_abort_ends_a_wait_and_tells_the_others),
		ISOLATED(a_rank_takes_part_while_its_host_waits_elsewhere),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

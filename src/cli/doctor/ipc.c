/* Legacy IPC with a second process, with the pool or without it. */
#include "cli/doctor/ipc.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/doctor/fixture.h"
#include "cli/launch/preload.h"

#define OFFER_COUNT (2 * BENCH_SIZE_COUNT)
#define REPLY_VALUE 99

struct offer {
	CUipcMemHandle handle;
	size_t size_bytes;
	int value;
};

/* A reader whose own call fails leaves by give_up(), with 0. */
enum reading {
	READING_DONE = 10,
	READING_NO_CARD,
	READING_REFUSED,
	READING_WRONG_BYTES,
	READING_NOT_COUNTED,
};

static enum reading
take(const struct offer *offer)
{
	CUdeviceptr view;
	CUdeviceptr again;
	unsigned flags = CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS;
	if (card.cuIpcOpenMemHandle(&view, offer->handle, flags) !=
	    CUDA_SUCCESS)
		return READING_REFUSED;
	if (card.cuIpcOpenMemHandle(&again, offer->handle, flags) !=
		    CUDA_SUCCESS ||
	    again != view)
		return READING_NOT_COUNTED;
	MUST(cuIpcCloseMemHandle, view);
	if (!bench_holds(view, offer->size_bytes, offer->value))
		return READING_WRONG_BYTES;
	bench_fill(view, offer->size_bytes, REPLY_VALUE);
	MUST(cuIpcCloseMemHandle, view);
	return READING_DONE;
}

int
exchange_read(int ordinal)
{
	if (card_open(ordinal))
		return READING_NO_CARD;
	enum reading reading = READING_DONE;
	for (struct offer offer; reading == READING_DONE &&
				 fread(&offer, sizeof(offer), 1, stdin) == 1;)
		reading = take(&offer);
	return reading;
}

static int
run_reader(const struct offer *offers, size_t count, bool has_pool)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) != 0 ||
	    write(ends[1], offers, count * sizeof(*offers)) < 0)
		give_up("cannot make a pipe");
	close(ends[1]);

	char ordinal[16];
	snprintf(ordinal, sizeof(ordinal), "%d", card.ordinal);
	char *arguments[] = {"vrampool", "doctor",    "--device",
			     ordinal,    READER_FLAG, NULL};
	size_t length = 0;
	while (environ[length])
		length++;
	char **variables = cli_zeroed(length + 2, sizeof(*variables));
	memcpy(variables, environ, length * sizeof(*variables));
	variables[length] = has_pool ? NULL : "POOL_DISABLE=1";

	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null",
					 O_WRONLY, 0);
	char *path = preload_own_path();
	pid_t reader;
	int status;
	if (!path ||
	    posix_spawn(&reader, path, &actions, NULL, arguments, variables) ||
	    waitpid(reader, &status, 0) != reader)
		give_up("cannot start a process");
	posix_spawn_file_actions_destroy(&actions);
	free(path);
	free(variables);
	close(ends[0]);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 0;
}

static CUdeviceptr
make_offer(struct offer *offer, size_t size_bytes, int value)
{
	CUdeviceptr block = bench_block(size_bytes);
	*offer = (struct offer){.size_bytes = size_bytes, .value = value};
	bench_fill(block, size_bytes, value);
	MUST(cuIpcGetMemHandle, &offer->handle, block);
	return block;
}

static enum verdict
explain(int reading)
{
	if (reading == READING_NO_CARD)
		return conclude(VERDICT_SKIPPED,
				"a second process cannot use the card");
	return conclude(VERDICT_FAILED, "the reader %s",
			reading == READING_REFUSED ? "could not open a block"
			: reading == READING_WRONG_BYTES ? "saw wrong bytes"
			: reading == READING_NOT_COUNTED
				? "could not open a block twice"
			: reading == READING_DONE
				? "opened what it cannot understand"
				: "crashed, or a call of its failed");
}

/* Two blocks of each size, so that one of them lies at an offset. */
enum verdict
exchange_blocks(void)
{
	struct offer offers[OFFER_COUNT];
	CUdeviceptr blocks[OFFER_COUNT];
	for (int i = 0; i < OFFER_COUNT; i++)
		blocks[i] = make_offer(&offers[i], bench_sizes[i / 2], i + 1);
	int reading = run_reader(offers, OFFER_COUNT, true);
	if (reading != READING_DONE)
		return explain(reading);
	for (int i = 0; i < OFFER_COUNT; i++)
		if (!bench_holds(blocks[i], offers[i].size_bytes, REPLY_VALUE))
			return conclude(VERDICT_FAILED,
					"the reader's write was lost");
	return VERDICT_PASSED;
}

enum verdict
exchange_own_handle(void)
{
	struct offer offer;
	make_offer(&offer, 4 * MIB, 1);
	CUdeviceptr view;
	CUresult result = card.cuIpcOpenMemHandle(
		&view, offer.handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
	if (result == CUDA_SUCCESS)
		MUST(cuIpcCloseMemHandle, view);
	return conclude(result == CUDA_ERROR_INVALID_CONTEXT ? VERDICT_PASSED
							     : VERDICT_LENIENT,
			"the answer is %s", card_error_name(result));
}

enum verdict
exchange_without_pool(void)
{
	struct offer offer;
	make_offer(&offer, bench_sizes[0], 1);
	int reading = run_reader(&offer, 1, false);
	return reading == READING_REFUSED ? VERDICT_PASSED : explain(reading);
}

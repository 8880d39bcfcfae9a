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
#include "cli/util/self_path.h"

#define EXPORT_COUNT (2 * FIXTURE_SIZE_COUNT)
#define REPLY_VALUE 99

struct exported {
	CUipcMemHandle handle;
	size_t size_bytes;
	int value;
};

/* A reader whose own call fails leaves by fail_check(), with 0. */
enum reader_status {
	READER_DONE = 10,
	READER_NO_CARD,
	READER_REFUSED,
	READER_WRONG_BYTES,
	READER_NOT_COUNTED,
};

static enum reader_status
check_import(const struct exported *exported)
{
	CUdeviceptr imported;
	CUdeviceptr again;
	unsigned flags = CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS;
	if (card.cuIpcOpenMemHandle(&imported, exported->handle, flags) !=
	    CUDA_SUCCESS)
		return READER_REFUSED;
	if (card.cuIpcOpenMemHandle(&again, exported->handle, flags) !=
		    CUDA_SUCCESS ||
	    again != imported)
		return READER_NOT_COUNTED;
	MUST(cuIpcCloseMemHandle, imported);
	if (!fixture_holds(imported, exported->size_bytes, exported->value))
		return READER_WRONG_BYTES;
	fixture_fill(imported, exported->size_bytes, REPLY_VALUE);
	MUST(cuIpcCloseMemHandle, imported);
	return READER_DONE;
}

int
ipc_read(int ordinal)
{
	if (card_open(ordinal))
		return READER_NO_CARD;
	enum reader_status reader_status = READER_DONE;
	for (struct exported exported;
	     reader_status == READER_DONE &&
	     fread(&exported, sizeof(exported), 1, stdin) == 1;)
		reader_status = check_import(&exported);
	return reader_status;
}

static int
run_reader(const struct exported *exports, size_t count, bool has_pool)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) != 0 ||
	    write(ends[1], exports, count * sizeof(*exports)) < 0)
		fail_check("cannot make a pipe");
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
	char *path = self_path();
	pid_t reader;
	int status;
	if (!path ||
	    posix_spawn(&reader, path, &actions, NULL, arguments, variables) ||
	    waitpid(reader, &status, 0) != reader)
		fail_check("cannot start a process");
	posix_spawn_file_actions_destroy(&actions);
	free(path);
	free(variables);
	close(ends[0]);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 0;
}

static CUdeviceptr
make_export(struct exported *exported, size_t size_bytes, int value)
{
	CUdeviceptr block = fixture_block(size_bytes);
	*exported = (struct exported){.size_bytes = size_bytes, .value = value};
	fixture_fill(block, size_bytes, value);
	MUST(cuIpcGetMemHandle, &exported->handle, block);
	return block;
}

static enum verdict
explain(int reader_status)
{
	if (reader_status == READER_NO_CARD)
		return conclude(VERDICT_SKIPPED,
				"a second process cannot use the card");
	return conclude(
		VERDICT_FAILED, "the reader %s",
		reader_status == READER_REFUSED       ? "could not open a block"
		: reader_status == READER_WRONG_BYTES ? "saw wrong bytes"
		: reader_status == READER_NOT_COUNTED
			? "could not open a block twice"
		: reader_status == READER_DONE
			? "opened what it cannot understand"
			: "crashed, or a call of its failed");
}

/* Two blocks of each size, so that one of them lies at an offset. */
enum verdict
ipc_blocks(void)
{
	struct exported exports[EXPORT_COUNT];
	CUdeviceptr blocks[EXPORT_COUNT];
	for (int i = 0; i < EXPORT_COUNT; i++)
		blocks[i] =
			make_export(&exports[i], fixture_sizes[i / 2], i + 1);
	int reader_status = run_reader(exports, EXPORT_COUNT, true);
	if (reader_status != READER_DONE)
		return explain(reader_status);
	for (int i = 0; i < EXPORT_COUNT; i++)
		if (!fixture_holds(blocks[i], exports[i].size_bytes,
				   REPLY_VALUE))
			return conclude(VERDICT_FAILED,
					"the reader's write was lost");
	return VERDICT_PASSED;
}

enum verdict
ipc_own_handle(void)
{
	struct exported exported;
	make_export(&exported, 4 * MIB, 1);
	CUdeviceptr imported;
	CUresult result = card.cuIpcOpenMemHandle(
		&imported, exported.handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
	if (result == CUDA_SUCCESS)
		MUST(cuIpcCloseMemHandle, imported);
	return conclude(result == CUDA_ERROR_INVALID_CONTEXT ? VERDICT_PASSED
							     : VERDICT_LENIENT,
			"the answer is %s", card_error_name(result));
}

enum verdict
ipc_without_pool(void)
{
	struct exported exported;
	make_export(&exported, fixture_sizes[0], 1);
	int reader_status = run_reader(&exported, 1, false);
	return reader_status == READER_REFUSED ? VERDICT_PASSED
					       : explain(reader_status);
}

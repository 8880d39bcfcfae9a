/* A reader of two exporters, of which the first is stopped. */
#include <dirent.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "entry_points.h"

static CUipcMemHandle handles[2];
static atomic_bool has_first_returned;

static CUdeviceptr
open_block(int index)
{
	CUdeviceptr block;
	OK(cuIpcOpenMemHandle(&block, handles[index],
			      CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
	return block;
}

static void *
open_first(void *context)
{
	OK(cuCtxSetCurrent(context));
	CUdeviceptr block = open_block(0);
	has_first_returned = true;
	return (void *)block;
}

static int
count_sockets(void)
{
	DIR *folder = opendir("/proc/self/fd");
	CHECK(folder);
	int count = 0;
	for (struct dirent *entry; (entry = readdir(folder));) {
		char target[8] = "";
		count += readlinkat(dirfd(folder), entry->d_name, target, 7) >
				 0 &&
			 !strcmp(target, "socket:");
	}
	closedir(folder);
	return count;
}

/* The argument has the words of both handles. */
JOB(a_stopped_exporter_holds_up_only_its_own_blocks)
{
	uint64_t words[2 * CU_IPC_HANDLE_SIZE / 8];
	char *at = (char *)job_argument;
	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++)
		words[i] = strtoull(at, &at, 10);
	memcpy(handles, words, sizeof(handles));

	CUcontext peer = job_enter_primary(1);
	CUcontext context = job_enter_primary(0);
	OK(cuIpcCloseMemHandle(open_block(1)));
	job_rendezvous("started");
	int socket_count = count_sockets();
	pthread_t threads[2];
	for (int i = 0; i < 2; i++)
		OK(pthread_create(&threads[i], NULL, open_first, context));
	EVENTUALLY(count_sockets() > socket_count);
	OK(cuIpcCloseMemHandle(open_block(1)));
	OK(cuCtxEnablePeerAccess(peer, 0));
	CHECK(!has_first_returned);
	job_rendezvous("done with the other");

	void *blocks[2];
	for (int i = 0; i < 2; i++)
		OK(pthread_join(threads[i], &blocks[i]));
	CHECK(blocks[0] == blocks[1]);
	OK(cuIpcCloseMemHandle((CUdeviceptr)blocks[0]));
	job_expect(blocks[1], 16, 1);
	OK(cuIpcCloseMemHandle((CUdeviceptr)blocks[1]));
}

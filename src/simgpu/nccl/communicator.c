#include "communicator.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "reduce.h"

#define POLL_US 200

/* What an id holds. */
struct ticket {
	int pid;
	int file;
	uint64_t token;
};

static _Thread_local int group_depth;
static _Thread_local struct communicator *joining;

int
ncclGetUniqueId(struct nccl_id *id)
{
	if (!id)
		return NCCL_INVALID_ARGUMENT;
	struct ticket ticket = {getpid(),
				memfd_create("simgpu-nccl", MFD_CLOEXEC), 0};
	if (ticket.file < 0)
		return NCCL_SYSTEM_ERROR;
	if (getentropy(&ticket.token, sizeof(ticket.token)) != 0 ||
	    ftruncate(ticket.file, sizeof(struct shared)) != 0 ||
	    write(ticket.file, &ticket.token, sizeof(ticket.token)) < 0) {
		close(ticket.file);
		return NCCL_SYSTEM_ERROR;
	}
	memset(id, 0, sizeof(*id));
	memcpy(id, &ticket, sizeof(ticket));
	return NCCL_SUCCESS;
}

static struct shared *
open_shared(const struct ticket *ticket)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", ticket->pid,
		 ticket->file);
	int file = open(path, O_RDWR | O_CLOEXEC);
	if (file < 0)
		return NULL;
	uint64_t token;
	void *shared = MAP_FAILED;
	if (pread(file, &token, sizeof(token), 0) == sizeof(token) &&
	    token == ticket->token)
		shared = mmap(NULL, sizeof(struct shared),
			      PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	close(file);
	return shared == MAP_FAILED ? NULL : shared;
}

/* Its streams must have nothing of its work left to run. */
static void
release(struct communicator *communicator)
{
	const struct driver *cu = table_get(false);
	if (communicator->last) {
		cu->EventDestroy_v2(communicator->last);
		cu->MemHostUnregister(communicator->shared);
	}
	munmap(communicator->shared, sizeof(struct shared));
	reductions_free(communicator->reductions);
	free(communicator);
}

static int
join(struct communicator *communicator)
{
	const struct driver *cu = table_get(false);
	struct shared *shared = communicator->shared;
	if (!table_load() || cu->CtxGetCurrent(&communicator->context) ||
	    cu->EventCreate(&communicator->last, CU_EVENT_DISABLE_TIMING) ||
	    cu->MemHostRegister_v2(shared, sizeof(*shared),
				   CU_MEMHOSTREGISTER_DEVICEMAP))
		return NCCL_CUDA_ERROR;

	int count = 0;
	unsigned long long bit = 1ULL << communicator->rank;
	if (!atomic_compare_exchange_strong(&shared->count, &count,
					    communicator->count) &&
	    count != communicator->count)
		return NCCL_INVALID_USAGE;
	if (atomic_fetch_or(&shared->joined, bit) & bit)
		return NCCL_INVALID_USAGE;
	/* Nobody else writes these before this rank has filled its slot. */
	for (int reader = 0; reader < communicator->count; reader++)
		shared->flags[communicator->rank][reader] |= FLAG_EMPTY;
	return NCCL_SUCCESS;
}

static void
await_all_ranks(struct communicator *communicator)
{
	struct shared *shared = communicator->shared;
	while (__builtin_popcountll(shared->joined) < communicator->count)
		usleep(POLL_US);
	if (communicator->own_file >= 0 &&
	    !atomic_exchange(&shared->is_file_closed, true))
		close(communicator->own_file);
}

int
ncclGroupStart(void)
{
	group_depth++;
	return NCCL_SUCCESS;
}

/* Collectives only queue work, so a group has nothing else to put off. */
int
ncclGroupEnd(void)
{
	if (group_depth == 0)
		return NCCL_INVALID_USAGE;
	for (group_depth--; group_depth == 0 && joining;
	     joining = joining->next)
		await_all_ranks(joining);
	return NCCL_SUCCESS;
}

int
ncclCommInitRank(struct communicator **made, int count, struct nccl_id id,
		 int rank)
{
	struct ticket ticket;
	memcpy(&ticket, &id, sizeof(ticket));
	if (!made || rank < 0 || rank >= count || count > MAX_RANKS)
		return NCCL_INVALID_ARGUMENT;
	struct communicator *communicator = malloc(sizeof(*communicator));
	struct shared *shared = communicator ? open_shared(&ticket) : NULL;
	if (!shared) {
		free(communicator);
		return NCCL_SYSTEM_ERROR;
	}
	*communicator = (struct communicator){
		.next = joining,
		.shared = shared,
		.rank = rank,
		.count = count,
		.own_file = ticket.pid == getpid() ? ticket.file : -1,
	};
	int status = join(communicator);
	if (status != NCCL_SUCCESS) {
		release(communicator);
		return status;
	}
	ncclGroupStart();
	*made = joining = communicator;
	return ncclGroupEnd();
}

int
ncclCommInitRankConfig(struct communicator **made, int count, struct nccl_id id,
		       int rank, const void *config)
{
	(void)config;
	return ncclCommInitRank(made, count, id, rank);
}

/* The primary context stays retained, as it does by a runtime. */
static int
init_on_device(struct communicator **made, int count, struct nccl_id id,
	       int rank, int device)
{
	const struct driver *cu = table_get(false);
	CUcontext context;
	if (!table_load() || cu->Init(0) ||
	    cu->DevicePrimaryCtxRetain(&context, device) ||
	    cu->CtxPushCurrent_v2(context))
		return NCCL_CUDA_ERROR;
	int status = ncclCommInitRank(made, count, id, rank);
	cu->CtxPopCurrent_v2(&context);
	return status;
}

int
ncclCommInitAll(struct communicator **made, int count, const int *devices)
{
	struct nccl_id id;
	if (!made || count < 1)
		return NCCL_INVALID_ARGUMENT;
	TRY(ncclGetUniqueId(&id));
	struct communicator *earlier = joining;
	int status = ncclGroupStart();
	for (int rank = 0; rank < count && status == NCCL_SUCCESS; rank++)
		status = init_on_device(&made[rank], count, id, rank,
					devices ? devices[rank] : rank);
	while (status != NCCL_SUCCESS && joining != earlier) {
		struct communicator *unfinished = joining;
		joining = joining->next;
		release(unfinished);
	}
	ncclGroupEnd();
	return status;
}

int
ncclCommCount(const struct communicator *communicator, int *count)
{
	if (!communicator || !count)
		return NCCL_INVALID_ARGUMENT;
	*count = communicator->count;
	return NCCL_SUCCESS;
}

int
ncclCommUserRank(const struct communicator *communicator, int *rank)
{
	if (!communicator || !rank)
		return NCCL_INVALID_ARGUMENT;
	*rank = communicator->rank;
	return NCCL_SUCCESS;
}

int
ncclCommGetAsyncError(const struct communicator *communicator, int *status)
{
	if (!communicator || !status)
		return NCCL_INVALID_ARGUMENT;
	*status = communicator->shared->has_aborted ? NCCL_REMOTE_ERROR
						    : NCCL_SUCCESS;
	return NCCL_SUCCESS;
}

int
ncclCommFinalize(struct communicator *communicator)
{
	if (!communicator)
		return NCCL_INVALID_ARGUMENT;
	return table_get(false)->EventSynchronize(communicator->last)
		       ? NCCL_CUDA_ERROR
		       : NCCL_SUCCESS;
}

int
ncclCommDestroy(struct communicator *communicator)
{
	if (communicator) {
		ncclCommFinalize(communicator);
		release(communicator);
	}
	return NCCL_SUCCESS;
}

/* What is still queued runs on with any bytes, so the others are told. */
int
ncclCommAbort(struct communicator *communicator)
{
	while (communicator &&
	       table_get(false)->EventQuery(communicator->last) ==
		       CUDA_ERROR_NOT_READY) {
		struct shared *shared = communicator->shared;
		shared->has_aborted = true;
		for (int peer = 0; peer < communicator->count; peer++) {
			shared->flags[communicator->rank][peer] |= FLAG_EMPTY;
			shared->flags[peer][communicator->rank] |= FLAG_FULL;
		}
		usleep(POLL_US);
	}
	return ncclCommDestroy(communicator);
}

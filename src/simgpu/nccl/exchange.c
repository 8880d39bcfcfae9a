#include "exchange.h"

#include "reduce.h"

/* The part of an exchange that fits in a slot. */
struct round {
	const struct driver *cu;
	struct communicator *communicator;
	const struct exchange *exchange;
	CUstream stream;
	size_t offset;
	size_t size;
};

static int
copy(const struct round *round, CUdeviceptr to, CUdeviceptr from)
{
	return round->cu->MemcpyAsync(to, from, round->size, round->stream);
}

static int
await_flag(const struct round *round, int writer, int reader, enum flag flag)
{
	return round->cu->StreamWaitValue32_v2(
		round->stream,
		(uintptr_t)&round->communicator->shared->flags[writer][reader],
		flag, CU_STREAM_WAIT_VALUE_AND);
}

static int
set_flag(const struct round *round, int writer, int reader, enum flag flag)
{
	return round->cu->StreamWriteValue32_v2(
		round->stream,
		(uintptr_t)&round->communicator->shared->flags[writer][reader],
		flag, 0);
}

static int
read_slots(const struct round *round)
{
	struct communicator *communicator = round->communicator;
	struct shared *shared = communicator->shared;
	const struct exchange *exchange = round->exchange;
	size_t unit = type_size(exchange->type);
	CUdeviceptr to = exchange->to + round->offset;
	if (exchange->sender != EVERY_RANK)
		return copy(round, to,
			    (uintptr_t)shared->ranks[exchange->sender].slot);
	if (!exchange->reduces) {
		for (int rank = 0; rank < communicator->count; rank++)
			TRY(copy(round, to + rank * exchange->count * unit,
				 (uintptr_t)shared->ranks[rank].slot));
		return CUDA_SUCCESS;
	}
	struct reduction *reduction =
		reduction_find(communicator, exchange->type,
			       exchange->operation, round->size / unit);
	if (!reduction)
		return CUDA_ERROR_OUT_OF_MEMORY;
	TRY(round->cu->LaunchHostFunc(round->stream, reduction_run, reduction));
	return copy(round, to,
		    (uintptr_t)shared->ranks[communicator->rank].reduced);
}

static int
queue_round(const struct round *round)
{
	const struct communicator *communicator = round->communicator;
	int own = communicator->rank;
	for (int peer = 0; peer < communicator->count; peer++)
		TRY(await_flag(round, own, peer, FLAG_EMPTY));
	if (round->exchange->from)
		TRY(copy(round,
			 (uintptr_t)communicator->shared->ranks[own].slot,
			 round->exchange->from + round->offset));
	for (int peer = 0; peer < communicator->count; peer++)
		TRY(set_flag(round, own, peer, FLAG_FULL));

	for (int peer = 0; peer < communicator->count; peer++)
		TRY(await_flag(round, peer, own, FLAG_FULL));
	if (round->exchange->to)
		TRY(read_slots(round));
	for (int peer = 0; peer < communicator->count; peer++)
		TRY(set_flag(round, peer, own, FLAG_EMPTY));
	return CUDA_SUCCESS;
}

/* A communicator's exchanges run in order, on whichever streams they are. */
static int
queue_rounds(struct round round)
{
	const struct driver *cu = round.cu;
	CUevent last = round.communicator->last;
	CUstreamCaptureStatus capture;
	TRY(cu->StreamIsCapturing(round.stream, &capture));
	if (capture == CU_STREAM_CAPTURE_STATUS_NONE)
		TRY(cu->StreamWaitEvent(round.stream, last, 0));
	size_t left = round.exchange->count * type_size(round.exchange->type);
	for (; left; left -= round.size, round.offset += round.size) {
		round.size = left < SLOT_BYTES ? left : SLOT_BYTES;
		TRY(queue_round(&round));
	}
	return capture == CU_STREAM_CAPTURE_STATUS_NONE
		       ? cu->EventRecord(last, round.stream)
		       : CUDA_SUCCESS;
}

int
exchange_queue(struct communicator *communicator,
	       const struct exchange *exchange, CUstream stream)
{
	const struct driver *cu = table_get(false);
	if (!type_size(exchange->type) ||
	    (unsigned)exchange->operation > NCCL_MEAN)
		return NCCL_INVALID_ARGUMENT;
	if (cu->CtxPushCurrent_v2(communicator->context))
		return NCCL_CUDA_ERROR;
	int result = queue_rounds(
		(struct round){cu, communicator, exchange, stream, 0, 0});
	cu->CtxPopCurrent_v2(&(CUcontext){NULL});
	return result ? NCCL_CUDA_ERROR : NCCL_SUCCESS;
}

/* collectives.c: each collective, as one exchange or several. */
#include "exchange.h"
#include "reduce.h"

static bool
has_rank(const struct communicator *communicator, int rank)
{
	return communicator && rank >= 0 && rank < communicator->count;
}

int
ncclAllGather(CUdeviceptr from, CUdeviceptr to, size_t count,
	      enum nccl_type type, struct communicator *communicator,
	      CUstream stream)
{
	if (!communicator || (count && (!from || !to)))
		return NCCL_INVALID_ARGUMENT;
	struct exchange exchange = {from, to, count, type,
				    .sender = EVERY_RANK};
	return exchange_queue(communicator, &exchange, stream);
}

int
ncclBroadcast(CUdeviceptr from, CUdeviceptr to, size_t count,
	      enum nccl_type type, int root, struct communicator *communicator,
	      CUstream stream)
{
	if (!has_rank(communicator, root))
		return NCCL_INVALID_ARGUMENT;
	bool sends = communicator->rank == root;
	if (count && (!to || (sends && !from)))
		return NCCL_INVALID_ARGUMENT;
	struct exchange exchange = {sends ? from : 0, to, count, type,
				    .sender = root};
	return exchange_queue(communicator, &exchange, stream);
}

int
ncclBcast(CUdeviceptr buffer, size_t count, enum nccl_type type, int root,
	  struct communicator *communicator, CUstream stream)
{
	return ncclBroadcast(buffer, buffer, count, type, root, communicator,
			     stream);
}

int
ncclReduce(CUdeviceptr from, CUdeviceptr to, size_t count, enum nccl_type type,
	   enum nccl_operation operation, int root,
	   struct communicator *communicator, CUstream stream)
{
	if (!has_rank(communicator, root))
		return NCCL_INVALID_ARGUMENT;
	bool receives = communicator->rank == root;
	if (count && (!from || (receives && !to)))
		return NCCL_INVALID_ARGUMENT;
	struct exchange exchange = {from,     receives ? to : 0, count,
				    type,     EVERY_RANK,        true,
				    operation};
	return exchange_queue(communicator, &exchange, stream);
}

/* The others need not know who receives, so each rank can be the root. */
int
ncclAllReduce(CUdeviceptr from, CUdeviceptr to, size_t count,
	      enum nccl_type type, enum nccl_operation operation,
	      struct communicator *communicator, CUstream stream)
{
	if (!communicator)
		return NCCL_INVALID_ARGUMENT;
	return ncclReduce(from, to, count, type, operation, communicator->rank,
			  communicator, stream);
}

int
ncclReduceScatter(CUdeviceptr from, CUdeviceptr to, size_t count,
		  enum nccl_type type, enum nccl_operation operation,
		  struct communicator *communicator, CUstream stream)
{
	if (!communicator || (count && (!from || !to)))
		return NCCL_INVALID_ARGUMENT;
	for (int root = 0; root < communicator->count; root++)
		TRY(ncclReduce(from + root * count * type_size(type), to, count,
			       type, operation, root, communicator, stream));
	return NCCL_SUCCESS;
}

/* api.h: the calls of NCCL that the stand-in carries out, as documented. */
#pragma once

#include <cuda.h>
#include <stddef.h>

#define EXPORTED __attribute__((visibility("default")))

enum nccl_status {
	NCCL_SUCCESS = 0,
	NCCL_CUDA_ERROR = 1,
	NCCL_SYSTEM_ERROR = 2,
	NCCL_INVALID_ARGUMENT = 4,
	NCCL_INVALID_USAGE = 5,
	NCCL_REMOTE_ERROR = 6,
};

enum nccl_operation {
	NCCL_SUM,
	NCCL_PRODUCT,
	NCCL_MAX,
	NCCL_MIN,
	NCCL_MEAN
};

enum nccl_type {
	NCCL_INT8,
	NCCL_UINT8,
	NCCL_INT32,
	NCCL_UINT32,
	NCCL_INT64,
	NCCL_UINT64,
	NCCL_FLOAT16,
	NCCL_FLOAT32,
	NCCL_FLOAT64,
	NCCL_BFLOAT16,
};

struct nccl_id {
	char bytes[128];
};

struct communicator;

EXPORTED int ncclGetUniqueId(struct nccl_id *id);
EXPORTED int ncclCommInitRank(struct communicator **made, int count,
			      struct nccl_id id, int rank);
EXPORTED int ncclCommInitRankConfig(struct communicator **made, int count,
				    struct nccl_id id, int rank,
				    const void *config);
EXPORTED int ncclCommInitAll(struct communicator **made, int count,
			     const int *devices);
EXPORTED int ncclGroupStart(void);
EXPORTED int ncclGroupEnd(void);
EXPORTED int ncclCommCount(const struct communicator *communicator, int *count);
EXPORTED int ncclCommUserRank(const struct communicator *communicator,
			      int *rank);
EXPORTED int ncclCommGetAsyncError(const struct communicator *communicator,
				   int *status);
EXPORTED int ncclCommFinalize(struct communicator *communicator);
EXPORTED int ncclCommDestroy(struct communicator *communicator);
EXPORTED int ncclCommAbort(struct communicator *communicator);

EXPORTED int ncclAllGather(CUdeviceptr from, CUdeviceptr to, size_t count,
			   enum nccl_type type,
			   struct communicator *communicator, CUstream stream);
EXPORTED int ncclBroadcast(CUdeviceptr from, CUdeviceptr to, size_t count,
			   enum nccl_type type, int root,
			   struct communicator *communicator, CUstream stream);
EXPORTED int ncclBcast(CUdeviceptr buffer, size_t count, enum nccl_type type,
		       int root, struct communicator *communicator,
		       CUstream stream);
EXPORTED int ncclAllReduce(CUdeviceptr from, CUdeviceptr to, size_t count,
			   enum nccl_type type, enum nccl_operation operation,
			   struct communicator *communicator, CUstream stream);
EXPORTED int ncclReduce(CUdeviceptr from, CUdeviceptr to, size_t count,
			enum nccl_type type, enum nccl_operation operation,
			int root, struct communicator *communicator,
			CUstream stream);
EXPORTED int ncclReduceScatter(CUdeviceptr from, CUdeviceptr to, size_t count,
			       enum nccl_type type,
			       enum nccl_operation operation,
			       struct communicator *communicator,
			       CUstream stream);

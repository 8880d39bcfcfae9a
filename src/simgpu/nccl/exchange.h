/*
 * exchange.h: the one pattern that all collectives are made of. Each rank fills
 * its slot, waits for all the others to fill theirs, and reads what it needs.
 * It is all stream work, so no call waits, and it can be captured.
 */
#pragma once

#include "communicator.h"

#define EVERY_RANK (-1)

struct exchange {
	CUdeviceptr from; /* 0 if this rank sends nothing. */
	CUdeviceptr to;   /* 0 if it receives nothing. */
	size_t count;     /* Of the elements that one rank sends. */
	enum nccl_type type;
	int sender; /* EVERY_RANK's elements are put end to end, or reduced. */
	bool reduces;
	enum nccl_operation operation;
};

/* Returns a status of NCCL. */
int exchange_queue(struct communicator *communicator,
		   const struct exchange *exchange, CUstream stream);

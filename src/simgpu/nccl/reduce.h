/* reduce.h: the arithmetic of a reduction, which runs as a host function. */
#pragma once

#include "communicator.h"

/* 0 for a type that the stand-in does not know. */
size_t type_size(enum nccl_type type);

/*
 * Describes the reduction of every rank's slot into this rank's `reduced`. The
 * communicator owns the result. NULL if the host has no memory.
 */
struct reduction *reduction_find(struct communicator *communicator,
				 enum nccl_type type,
				 enum nccl_operation operation, size_t count);

/* The host function, whose argument is such a description. */
void reduction_run(void *argument);

void reductions_free(struct reduction *list);

/* copy.h: the copy and fill calls, which describe a transfer and queue it. */
#pragma once

#include "transfer.h"

/* These check a graph node's request, and queue nothing. */
CUresult copy_describe_node(const CUDA_MEMCPY3D *copy,
			    struct transfer *transfer);
CUresult fill_describe_node(const CUDA_MEMSET_NODE_PARAMS *request,
			    struct transfer *transfer);

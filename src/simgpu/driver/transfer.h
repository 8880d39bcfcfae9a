/* transfer.h: a copy, a fill or a kernel's access, and its address checks. */
#pragma once

#include "context.h"

struct side {
	uint64_t address;
	uint64_t pitch;
	bool pageable; /* Plain host memory, unknown to the driver. */
};

struct transfer {
	struct side to;
	struct side from; /* Not used by a fill. */
	uint64_t width;
	uint64_t height;
	bool is_fill;
	bool is_peer;       /* Each side is reached through its own device. */
	const char *kernel; /* The name of the kernel that makes it, if any. */
	bool is_dependent;  /* That kernel is a dependent launch. */
	bool moves_nothing; /* Only its addresses are checked. */
	uint64_t queued_id; /* A unique_id() from when it was queued. */
	uint32_t pattern;
	void *staged; /* Owned: a pageable source as it was when queued. */
};

/* On a bad address, both fault the context and say why on stderr. */
CUresult transfer_check(const struct transfer *transfer,
			struct context *context);
CUresult transfer_run(const struct transfer *transfer, struct context *context);

/*
 * staging.h: two small pinned buffers, through which pages are copied to
 * and from the host. The card works on one while the CPU works on the other.
 * Pinning the whole copy would take longer than making it.
 *
 * It is for a job that is paused, so its waits never depend on the job's work.
 */
#pragma once

#include "base/units.h"
#include "driver/context.h"

/* A buffer stays in the CPU's cache. Every page is a multiple of it. */
#define STAGING_PIECE_BYTES (2 * MIB)

struct staging {
	struct context_guard guard;
	int retained_device; /* Whose primary context it holds, or -1. */
	uint64_t page_bytes;
	char *buffers;
	bool is_pinned;
	/* No wait has succeeded, so the card may still be using the pages. */
	bool is_unfinished;
	CUstream streams[2];
	unsigned turn;
};

/*
 * Makes a context current until staging_close(): the one given, or with NULL,
 * the device's primary one. After a failure there is nothing to close.
 */
CUresult staging_open(struct staging *staging, CUcontext context, int device,
		      uint64_t page_bytes);

/* False if copies may still be queued. Then the buffers stay for good. */
bool staging_close(struct staging *staging);

/*
 * Gives `take` each piece of a span in turn, until it returns false. It must
 * not keep the pointer.
 */
CUresult staging_read(struct staging *staging, uint64_t start, uint64_t end,
		      bool (*take)(const void *bytes, void *argument),
		      void *argument);

/* These two queue one page. It is there after staging_finish(). */
CUresult staging_write(struct staging *staging, uint64_t address,
		       const void *bytes);
CUresult staging_fill(struct staging *staging, uint64_t address, uint8_t value);

/* These two copy one page straight from and to other memory, and wait. */
CUresult staging_read_directly(struct staging *staging, uint64_t address,
			       void *bytes);
CUresult staging_write_directly(struct staging *staging, uint64_t address,
				const void *bytes);

/* Call it after a failure too, before any page is unmapped. */
CUresult staging_finish(struct staging *staging);

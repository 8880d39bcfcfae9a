/*
 * staging.h: two pinned buffers of one page, through which pages are copied to
 * and from the host. The card works on one while the CPU works on the other.
 * Pinning the whole copy would take longer than making it.
 *
 * Its streams wait for no other, so its waits never depend on the job's work.
 */
#pragma once

#include "driver/context.h"

struct staging {
	struct context_guard guard;
	int retained_device; /* Whose primary context it holds, or -1. */
	uint64_t page_bytes;
	char *buffers;
	CUstream streams[2];
	unsigned turn;
};

/*
 * Makes a context current until staging_close(): the one given, or with NULL,
 * the device's primary one. After a failure there is nothing to close.
 */
CUresult staging_open(struct staging *staging, CUcontext context, int device,
		      uint64_t page_bytes);
void staging_close(struct staging *staging);

/*
 * Gives `take` each page of a span in turn, until it returns false. It must not
 * keep the pointer.
 */
CUresult staging_read(struct staging *staging, uint64_t start, uint64_t end,
		      bool (*take)(const void *bytes, void *argument),
		      void *argument);

/* These two queue one page. It is there after staging_finish(). */
CUresult staging_write(struct staging *staging, uint64_t address,
		       const void *bytes);
CUresult staging_fill(struct staging *staging, uint64_t address, uint8_t value);

/* Call it after a failure too, before any page is unmapped. */
CUresult staging_finish(struct staging *staging);

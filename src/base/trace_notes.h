/* trace_notes.h: what a recorded trace says beside its allocations. */
#pragma once

#include <stdint.h>

/* The lines by which a trace says that it is not whole. */
#define TRACE_NOTE_PREFIX "# vrampool: "

/* This one is above the header. */
#define TRACE_NOTE_CONTINUED "the earlier events are in another file"

/* This one follows their number. */
#define TRACE_NOTE_LOST " events were lost here"

/* Each device has this many ids, of which the upper half are for tensors. */
#define TRACE_IDS_PER_DEVICE UINT64_C(1000000000000)
#define TRACE_FIRST_TENSOR_ID UINT64_C(500000000000)

/*
 * A mark is a block of 0 bytes that is freed at once, so that a script which
 * knows only allocations and frees still reads the trace. Its id is its kind
 * times this unit, plus a value.
 */
#define TRACE_MARK_UNIT UINT64_C(1000000000000000000)

enum trace_mark {
	TRACE_MARK_EMPTIED =
		1,          /* The value is a private pool that went, or 0. */
	TRACE_MARK_REFUSED, /* The value is the size of the tensor. */
	TRACE_MARK_POOL,    /* The next tensors are of this pool, or of 0. */
	TRACE_MARK_UNSEEN,  /* The value is one of those below. */
	TRACE_MARK_CONTEXT, /* The most that the CUDA context has taken. */
};

enum trace_unseen {
	TRACE_UNSEEN_SETTINGS =
		1,                /* PyTorch's allocator has been configured. */
	TRACE_UNSEEN_MEMPOOL = 2, /* Its tensors look like any other. */
	TRACE_UNSEEN_SIZES = 4,   /* The sizes are those of PyTorch's blocks. */
};

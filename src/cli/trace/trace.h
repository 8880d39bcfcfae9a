/*
 * trace.h: an allocation trace in memory, whatever format it came from.
 *
 * A format's reader hands its records to a trace_builder, which checks that
 * they make sense together and numbers their blocks and streams from 0.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/hash.h"

#define TRACE_MAX_DEVICES 64
#define TRACE_MAX_POOL UINT16_MAX

/* A format that is read whole is refused from this size on. */
#define TRACE_MAX_LOADED_BYTES (UINT64_C(2) << 30)

enum trace_format {
	TRACE_CSV,
	TRACE_SNAPSHOT,
	TRACE_PROFILE,
};

enum trace_op {
	TRACE_ALLOC,
	TRACE_FREE,
};

/* What happened to PyTorch's cache just before an event on its device. */
enum trace_emptying {
	TRACE_NOT_EMPTIED,
	TRACE_EMPTIED,
	TRACE_POOLS_EMPTIED, /* The private pools without tensors went too. */
};

#define TRACE_PLACE_UNIT_BYTES 512

/* What is known of a block that PyTorch cut from its cache. */
struct trace_tensor {
	bool is_tensor;
	/* It was live before the history, at `offset` in the latest segment. */
	bool is_placed;
	uint16_t pool; /* A private pool's number, or 0. */
	/* These are in TRACE_PLACE_UNIT_BYTES. */
	uint32_t offset;
	uint32_t segment_size; /* Set for the first block of a segment. */
};

/* A free repeats the size, the device and the tensor of its allocation. */
struct trace_event {
	uint64_t line;
	uint64_t id; /* As the file has it. */
	uint64_t size_bytes;
	uint32_t block;  /* Unlike an id, never reused. */
	uint32_t stream; /* Distinct across devices. */
	struct trace_tensor tensor;
	uint8_t device;
	bool on_default_stream;
	uint8_t emptying; /* An enum trace_emptying. */
	uint8_t op;       /* An enum trace_op. */
};

/* The settings of PyTorch's allocator. All zeroes is its default. */
struct trace_allocator {
	uint64_t max_split_bytes;
	uint16_t divisions[16]; /* For sizes from 1 MiB, 2 MiB, 4 MiB and so on.
				 */
	bool is_expandable;
};

/* Holds no pointer, so that it can be handed to another process. */
struct trace_totals {
	uint32_t events;
	uint32_t blocks;
	uint32_t tensors; /* Among the blocks. */
	uint32_t streams;
	uint32_t devices; /* The highest ordinal, plus one. */
	bool has_private_pools;
	struct trace_allocator allocator;
	uint64_t peak_live_bytes;
	uint64_t device_peak_live_bytes[TRACE_MAX_DEVICES];
};

/* Requests that the job made and did not get. */
struct trace_refusals {
	uint64_t count;
	uint64_t size_bytes;   /* Of the one that needed the most, */
	uint64_t needed_bytes; /* which is this with what was live then. */
	uint8_t device;
};

/* What a file is known to lack. */
struct trace_gaps {
	bool begins_mid_run;
	uint64_t lost_events;
	uint64_t skipped_frees; /* Of blocks whose allocation is missing. */
	uint64_t cut_line;      /* The last, if it is cut off; or 0. */
	/* On the fullest device, before the first event. */
	uint64_t earlier_live_bytes;
	uint64_t earlier_held_bytes;
	struct trace_refusals caught; /* The job allocated again afterwards. */
	struct trace_refusals last;   /* It did not. One for each device. */
	uint64_t delayed_frees;       /* They waited for another stream. */
	bool is_recorded;             /* By POOL_TRACE. */
	bool has_block_sizes;         /* In place of the requested ones. */
	bool has_unknown_settings;
	bool may_use_mempool;
};

struct trace {
	enum trace_format format;
	struct trace_gaps gaps;
	struct trace_totals totals;
	/* The most that PyTorch held on any one device, or 0 if not known. */
	uint64_t recorded_held_bytes;
	uint64_t context_bytes;     /* The same for its CUDA context. */
	struct trace_event *events; /* Owned. */
	/* The last refusals, which are not among the events. */
	struct trace_refusal {
		bool is_pending;
		uint32_t position; /* The number of events before it. */
		uint64_t needed_bytes;
		struct trace_event request;
	} refusals[TRACE_MAX_DEVICES];
};

struct trace_error {
	uint64_t line; /* 0 if the fault is not in one line. */
	char message[384];
};

/* One allocation or free, as a file states it. */
struct trace_record {
	enum trace_op op;
	uint64_t line;
	uint64_t id;
	uint64_t size_bytes;        /* Ignored in a free. */
	uint64_t device;            /* Ignored in a free. */
	uint64_t stream;            /* 0 is the default stream. */
	struct trace_tensor tensor; /* Ignored in a free. */
};

/* All zeroes is an empty builder. */
struct trace_builder {
	struct trace trace;
	size_t capacity;
	/* Set these two first. */
	bool has_addresses;   /* Messages give ids in hexadecimal. */
	bool remembers_ids;   /* For trace_builder_has_seen(). */
	struct hash live_ids; /* To the index of the allocation's event. */
	struct hash seen_ids;
	struct hash streams[TRACE_MAX_DEVICES]; /* To the stream's number. */
	uint64_t live_bytes;
	uint64_t device_live_bytes[TRACE_MAX_DEVICES];
	uint8_t emptyings[TRACE_MAX_DEVICES]; /* For each one's next event. */
	uint32_t *earlier; /* The indices of events that belong at the start. */
	uint32_t earlier_count;
};

/* Each of these returns false, and fills `error`, if the record is wrong. */
bool trace_builder_add(struct trace_builder *builder,
		       const struct trace_record *record,
		       struct trace_error *error);
/* The block turns out to have been live since before the first event. */
bool trace_builder_add_earlier(struct trace_builder *builder,
			       const struct trace_record *record,
			       struct trace_error *error);
bool trace_builder_add_refusal(struct trace_builder *builder,
			       const struct trace_record *record,
			       struct trace_error *error);

void trace_builder_empty_cache(struct trace_builder *builder, uint64_t device,
			       enum trace_emptying emptying);

bool trace_builder_is_live(struct trace_builder *builder, uint64_t id);
bool trace_builder_has_seen(struct trace_builder *builder, uint64_t id);

/* Ends the builder. The caller owns the trace. */
struct trace trace_builder_finish(struct trace_builder *builder);

/* Turns the last refusals into allocations, which the peaks then count. */
void trace_grant_last_refusals(struct trace *trace);

/* Fills `error` and returns false. */
bool trace_fail(struct trace_error *error, uint64_t line, const char *format,
		...) __attribute__((format(printf, 3, 4)));

/* Reads the rest of a file. The caller frees `*bytes`, also after a failure. */
bool trace_load(FILE *file, unsigned char **bytes, size_t *size_bytes,
		struct trace_error *error);

/* The highest of the devices' peaks, which is what decides a card's size. */
uint64_t trace_card_peak_bytes(const struct trace_totals *totals);

void trace_destroy(struct trace *trace);

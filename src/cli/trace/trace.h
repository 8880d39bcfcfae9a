/*
 * trace.h: an allocation trace in memory, whatever format it came from.
 *
 * A format's reader hands its records to a trace_builder, which checks that
 * they make sense together and numbers their blocks and streams from 0.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/hash.h"

#define TRACE_MAX_DEVICES 64

enum trace_op {
	TRACE_ALLOC,
	TRACE_FREE,
};

/* A free repeats the size and the device of its allocation. */
struct trace_event {
	uint64_t line;
	uint64_t id; /* As the file has it. Only for messages. */
	uint64_t size_bytes;
	uint32_t block;  /* Unlike an id, never reused. */
	uint32_t stream; /* Distinct across devices. */
	uint8_t device;
	bool on_default_stream;
	enum trace_op op;
};

/* Holds no pointer, so that it can be handed to another process. */
struct trace_totals {
	uint32_t events;
	uint32_t blocks;
	uint32_t streams;
	uint32_t devices; /* The highest ordinal, plus one. */
	uint64_t peak_live_bytes;
	uint64_t device_peak_live_bytes[TRACE_MAX_DEVICES];
};

/* What a file is known to lack. */
struct trace_gaps {
	bool begins_mid_run;
	uint64_t lost_events;
	uint64_t skipped_frees; /* Of blocks whose allocation is missing. */
	uint64_t cut_line;      /* The last, if it is cut off; or 0. */
};

struct trace {
	struct trace_gaps gaps;
	struct trace_totals totals;
	struct trace_event *events; /* Owned. */
};

struct trace_error {
	uint64_t line; /* 0 if the fault is not in one line. */
	char message[256];
};

/* One allocation or free, as a file states it. */
struct trace_record {
	enum trace_op op;
	uint64_t line;
	uint64_t id;
	uint64_t size_bytes; /* Ignored in a free. */
	uint64_t device;     /* Ignored in a free. */
	uint64_t stream;     /* 0 is the default stream. */
};

/* All zeroes is an empty builder. */
struct trace_builder {
	struct trace trace;
	size_t capacity;
	struct hash live_ids; /* To the index of the allocation's event. */
	struct hash streams[TRACE_MAX_DEVICES]; /* To the stream's number. */
	uint64_t live_bytes;
	uint64_t device_live_bytes[TRACE_MAX_DEVICES];
};

/* Returns false, and fills `error`, if the record contradicts earlier ones. */
bool trace_builder_add(struct trace_builder *builder,
		       const struct trace_record *record,
		       struct trace_error *error);

bool trace_builder_is_live(struct trace_builder *builder, uint64_t id);

/* Ends the builder. The caller owns the trace. */
struct trace trace_builder_finish(struct trace_builder *builder);

/* Fills `error` and returns false. */
bool trace_fail(struct trace_error *error, uint64_t line, const char *format,
		...) __attribute__((format(printf, 3, 4)));

/* The highest of the devices' peaks, which is what decides a card's size. */
uint64_t trace_card_peak_bytes(const struct trace_totals *totals);

void trace_destroy(struct trace *trace);

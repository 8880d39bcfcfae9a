/* record.h: turns one JSON record of the log into plain structures. */
#pragma once

#include <stddef.h>

#include "cli/logs/sleep_stats.h"
#include "cli/logs/stats.h"

#define RECORD_SCHEMA 1
#define RECORD_MAX_BYTES (1024 * 1024)
#define RECORD_MAX_DEPTH 16
#define RECORD_MAX_DEVICES 64

enum record_type {
	RECORD_OTHER, /* A message, or a type of a later release. */
	RECORD_START,
	RECORD_SAMPLE,
	RECORD_DEFRAG,
	RECORD_OOM,
	RECORD_SLEEP,
	RECORD_WAKE,
	RECORD_SUMMARY,
};

enum record_status {
	RECORD_READ,
	RECORD_DAMAGED, /* No JSON, or a field has the wrong type. */
	RECORD_FOREIGN, /* JSON that is no record of ours. */
	RECORD_TOO_DEEP,
	RECORD_NEWER,
};

/* Text that the record lacks is empty. */
struct origin {
	uint64_t pid;
	int64_t rank; /* -1 for none. */
	int64_t started_unix_ms;
	char host[256];
	char job[128];
	char program[128];
	char command[1024];
	char growth_mode[32];
	char sleep_mode[16];
	char priority[16];
};

/* It is large, and meant to be reused. */
struct record {
	uint64_t schema;
	enum record_type type;
	struct origin origin;
	double elapsed_seconds;
	uint64_t signal; /* That stopped the process, in a summary; or 0. */
	struct sleep_stats sleep;
	uint64_t moved_bytes; /* Of a `sleep` or `wake` record. */
	/* A `defrag` record has two: before and after. */
	int device_count;
	struct device_stats devices[RECORD_MAX_DEVICES];
	struct refusal refusal; /* Of an `oom` record. */
	/* What those point to: for each device, its own and its refusal's. */
	struct python_lines lines[RECORD_MAX_DEVICES][2];
};

/*
 * Reads the JSON value at the start of `text`. Unless that is no JSON at all,
 * `used_bytes` says where it ends; otherwise it is 0.
 */
enum record_status record_parse(struct record *record, const char *text,
				size_t length, size_t *used_bytes);

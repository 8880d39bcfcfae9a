/* player.h: plays a trace through CUDA in this process, and checks the data. */
#pragma once

#include <limits.h>
#include <vrampool.h>

#include "cli/trace/trace.h"

enum play_calls {
	PLAY_MALLOC,
	PLAY_ASYNC,
};

/* How PyTorch's tensors are served. With the last two, others use cudaMalloc.
 */
enum play_tensors {
	PLAY_TENSORS_AS_BLOCKS,
	PLAY_TENSORS_CACHED,
	PLAY_TENSORS_TAKEN_OVER, /* Those of private pools are still cached. */
};

enum play_outcome {
	PLAY_CRASHED, /* What a player that never finishes leaves behind. */
	PLAY_COMPLETED,
	PLAY_OUT_OF_MEMORY,
	PLAY_CORRUPTED,
	PLAY_UNAVAILABLE,
	PLAY_CUDA_ERROR,
};

/* Neither structure holds a pointer: both pass between processes. */
struct play_settings {
	enum play_calls calls;
	enum play_tensors tensors;
	char cudart_path[PATH_MAX]; /* Empty to search for one. */
};

struct play_result {
	enum play_outcome outcome;
	uint32_t events_played; /* Kept current, to place a crash. */
	uint64_t line;          /* Where it went wrong, or 0. */
	char message[512];      /* What went wrong. */
	bool simulated;
	uint64_t modelled_ns; /* 0 unless simulated, or after a crash. */
	struct {
		bool pooled; /* Whether `stats` is filled in. */
		struct vrampool_stats stats;
	} devices[TRACE_MAX_DEVICES];
};

/*
 * Blocks that the trace leaves live stay allocated, as in the job that it
 * recorded, so a process can play only once. `result` starts as all zeroes.
 */
void player_play(const struct trace *trace,
		 const struct play_settings *settings,
		 struct play_result *result);

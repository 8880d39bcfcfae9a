/*
 * replay_calls.h: lets `vrampool replay` stand in for PyTorch's allocator, so
 * that the library treats its segments and tensors as it would PyTorch's.
 *
 * This is between the command and the library of one build, and is no part of
 * vrampool.h. Each call is for the calling thread's device.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct replay_calls {
	/* False if there is no room. cudaFree() ends a segment. */
	bool (*add_segment)(uint64_t *address, uint64_t size_bytes,
			    bool is_last_try);
	/* After false the tensor lacks pages, and must be removed unused. */
	bool (*add_tensor)(uint64_t address, uint64_t size_bytes);
	void (*remove_tensor)(uint64_t address);
};

__attribute__((visibility("default"))) const struct replay_calls *
vrampool_replay_calls(void);

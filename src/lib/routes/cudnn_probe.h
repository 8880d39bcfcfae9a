/*
 * cudnn_probe.h: answers PyTorch's search for a cuDNN workspace without mapping it.
 *
 * Its stream-ordered allocator reads the free memory, asks for all of it,
 * halves the request until it succeeds, and frees the block unused. To map that
 * would take seconds, fill the card, and become the job's peak.
 *
 * So a request for exactly what PyTorch was just told is free is refused once.
 * For a tensor, PyTorch asks for the same again, and is served. The probe asks
 * for half, and gets managed memory: that is usable, yet costs nothing until it
 * is touched.
 */
#pragma once

#include "driver/driver.h"

/* The calling thread's part in a probe. 0 unless one may be under way. */
extern _Thread_local uint64_t probe_expected_bytes
	__attribute__((tls_model("initial-exec")));

/* The block that a probe on this thread has yet to free, or 0. */
extern _Thread_local CUdeviceptr probe_block
	__attribute__((tls_model("initial-exec")));

void probe_note_free_memory(uint64_t free_bytes);

/* Returns whether the request was a probe's, and so has its `result`. */
bool probe_answer(CUdeviceptr *address, uint64_t size_bytes, CUresult *result);

CUresult probe_free(void);

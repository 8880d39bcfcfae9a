/*
 * cudnn_probe.h: answers PyTorch's search for a cuDNN workspace without mapping
 * it.
 *
 * Its stream-ordered allocator reads the free memory, asks for all of it,
 * halves the request until it succeeds, and frees the block unused. To map that
 * would take seconds, fill the card, and become the job's peak.
 *
 * So a request for exactly what that allocator was just told is free is refused
 * once. The probe then asks for half, and gets managed memory: that is usable,
 * yet costs nothing until it is touched. For a tensor, PyTorch 2.16 asks for
 * the same again, and is served. 2.11 does not, so a query from any other
 * library, as torch.cuda.mem_get_info() is, starts no probe.
 */
#pragma once

#include "driver/driver.h"

void probe_note_free_memory(uint64_t free_bytes);

/* Returns whether the request was a probe's, and so has its `result`. */
bool probe_answer(CUdeviceptr *address, uint64_t size_bytes, CUresult *result);

CUresult probe_free(void);

/*
 * The caching allocator's search also begins with a query, and halves after
 * each error, which makes another. It must not spill. A segment or a tensor's
 * pages (with a size of 0) are taken to be for it, if no waking call came
 * between the query and the try's first request.
 */
bool probe_is_workspace(uint64_t segment_bytes);
void probe_note_error(void);
void probe_end_search(void);

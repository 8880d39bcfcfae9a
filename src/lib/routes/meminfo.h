/* meminfo.h: this process's share of a card that NVML names. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * Narrows a card's figures to the cap. False, with nothing changed, if there is
 * none. This never starts CUDA.
 */
bool share_of_card(const char *uuid, size_t *free_bytes, size_t *total_bytes);

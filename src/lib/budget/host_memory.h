/*
 * host_memory.h: the host memory that sleep and spill take. Thread-safe.
 *
 * Taking too much brings the kernel's OOM killer, not an error. So a tenth of
 * the machine, and of each enclosing cgroup's limit, is always left alone.
 */
#pragma once

#include <stdint.h>

/* Counts the bytes and gives NULL, or else gives what is in the way. */
const char *host_memory_take(uint64_t bytes);
void host_memory_take_anyway(uint64_t bytes); /* For memory that is in use. */
void host_memory_give(uint64_t bytes);

uint64_t host_memory_taken_bytes(void);

/* What could still be taken. */
uint64_t host_memory_room_bytes(void);

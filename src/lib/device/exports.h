/*
 * exports.h: memory that an exported descriptor keeps alive past its release.
 *
 * We cannot see a descriptor being closed or sent away, and a copy of ours
 * would keep the memory itself. So it gets a lock on one byte, which the kernel
 * drops when its last copy in any process is closed. Every function is
 * thread-safe.
 */
#pragma once

#include "device/device.h"

/* The exports of one piece of memory. It starts as NULL. */
struct export;

/* A descriptor that cannot be watched is taken as closed. */
void exports_watch(struct export **exports, int file);

/*
 * Takes over the exports of memory that the job has given up. If one is open,
 * it takes over the charge too, and returns true.
 */
bool exports_keep_charge(struct export *exports, struct device *device,
			 uint64_t charged_bytes);

/* Ends the charges whose exports have all been closed. */
void exports_collect(void);

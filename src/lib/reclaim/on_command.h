/*
 * on_command.h: gives back all free memory for `vrampool release`. It is for
 * the background thread, which holds its lock, so it never waits for the GPU
 * without a bound. It does not wake a sleeping job.
 */
#pragma once

#include "base/control.h"
#include "device/device.h"

/* It ends the floors too, or the next idle pass would take the memory again. */
void on_command_release(struct control_reply *reply);

/* Empties the frameworks' caches that are not paged, where that is safe. */
void on_command_empty_caches(struct device *device);

/* What a release would give back on that device now. */
uint64_t on_command_releasable_bytes(struct device *device);

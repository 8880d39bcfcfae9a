/*
 * cap.h: the cap that a device should have, by the settings or by `vrampool
 * limit`. A budget's own cap can be higher, while the job holds more than this.
 * Only the background thread changes it, and a reader needs no lock.
 */
#pragma once

#include "base/options.h"

/* It never passes the card or the group's limit. Ordinal -1 is any device. */
uint64_t cap_limit_bytes(int ordinal, uint64_t total_bytes);

/* Whether a command's size stands in for POOL_LIMIT and POOL_FRACTION. */
bool cap_is_commanded(int ordinal);

/* A list leaves other devices as they are. No size at all ends them all. */
void cap_command(const struct limits *limits);

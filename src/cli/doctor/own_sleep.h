/* own_sleep.h: puts the calling worker to sleep, as `vrampool sleep` would. */
#pragma once

#include <stdint.h>

/* Returns NULL, or why it did not sleep in full. The caller frees that. */
char *own_sleep(uint64_t *duration_ms);

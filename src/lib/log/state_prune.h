/* state_prune.h: bounds what dead processes leave in the state folder. */
#pragma once

#include <stdint.h>

/*
 * Removes their files once they are old, and the oldest of too many. It looks
 * at no more files after `limit_ms`.
 */
void state_prune_folder(const char *folder, const char *host,
			uint64_t limit_ms);

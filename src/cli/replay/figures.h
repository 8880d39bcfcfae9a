/* figures.h: what the pool and the simulated GPU say of a play. */
#pragma once

#include "cli/replay/player.h"

/* Call these in the player, once it has started CUDA. */
bool figures_are_simulated(void);
void figures_collect(struct play_result *result, uint32_t devices);

/* state_neighbours.h: what other processes' state files say of a card. */
#pragma once

#include "base/advice_neighbours.h"

/* It is called for each live process on the card. */
typedef void (*neighbour_visitor)(const struct advice_neighbour *neighbour,
				  void *context);

/* Leaves out the file at `own_path`, and stops after 50 ms in a large folder.
 */
void state_visit_neighbours(const char *folder, const char *own_path,
			    const char *uuid, uint64_t own_group,
			    neighbour_visitor visit, void *context);

/* advice_neighbours.h: the cures that lie with other processes on the card. */
#pragma once

#include "base/advice.h"

#define ADVICE_COMMAND_BYTES 120

/* One cure names at most this many. */
#define ADVICE_NEIGHBOUR_LIMIT 3

struct advice_neighbour {
	int pid;
	char command[ADVICE_COMMAND_BYTES];
	uint64_t held_bytes;
	uint64_t spare_bytes;        /* Of those, what is free inside it. */
	struct advice_settings cure; /* What would make it give that up. */
	/* What `vrampool release` and `sleep` would free, if we may give them.
	 */
	uint64_t releasable_bytes;
	uint64_t sleepable_bytes;
	bool is_member; /* Of the job's own group. */
};

/* Each list has the largest first, and unused places are all zeroes. */
struct advice_neighbours {
	bool are_members; /* Only the job's group is in its way. */
	struct advice_neighbour most_spare[ADVICE_NEIGHBOUR_LIMIT];
	struct advice_neighbour most_held[ADVICE_NEIGHBOUR_LIMIT];
};

/* A process that is added twice counts as it was first described. */
void advice_add_neighbour(struct advice_neighbours *all,
			  const struct advice_neighbour *neighbour);

/* What the listed ones could give up, by a release or the first one's cure. */
uint64_t advice_neighbours_spare_bytes(const struct advice_neighbours *all);

uint64_t advice_neighbours_held_bytes(const struct advice_neighbours *all);

/* Whether one kind of command would free that much. The first cure needs it. */
bool advice_neighbours_can_obey(const struct advice_neighbours *all,
				uint64_t lacking_bytes);

/* These name as few as make up `lacking_bytes`, or else all that are listed. */
struct advice advice_to_command_neighbours(const struct advice_neighbours *all,
					   uint64_t lacking_bytes,
					   const char *remark);
struct advice advice_for_spare_neighbours(const struct advice_neighbours *all,
					  uint64_t lacking_bytes,
					  const char *remark);
struct advice advice_for_busy_neighbours(const struct advice_neighbours *all,
					 uint64_t lacking_bytes,
					 const char *remark);

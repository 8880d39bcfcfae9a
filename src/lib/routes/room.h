/*
 * room.h: makes room for a call that takes memory inside the driver, where only
 * the driver knows how much. Out of memory must leave nothing changed.
 *
 *	struct room room = {0};
 *	do
 *		result = ...;
 *	while (room_after(&room, result));
 */
#pragma once

#include "reclaim/retry.h"

/*
 * Zeroed, it tries the current device and then the others, since a library or
 * a peer's mappings may take memory on any.
 */
struct room {
	bool is_for_one_device;
	int ordinal;

	/* The rest is room.c's own. */
	struct device *first;
	struct retry retry;
};

#define ROOM_ON(device) ((struct room){true, .ordinal = (device)})

bool room_after(struct room *room, CUresult result);

/* The result of a driver call that gets room so. */
#define WITH_ROOM(initial, call)                                               \
	({                                                                     \
		CUresult with_room;                                            \
		struct room call_room = initial;                               \
		do                                                             \
			with_room = (call);                                    \
		while (room_after(&call_room, with_room));                     \
		with_room;                                                     \
	})

#define ROOM_ANYWHERE ((struct room){0})

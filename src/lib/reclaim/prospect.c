#include "reclaim/prospect.h"

#include <stdlib.h>

#include "budget/needs.h"
#include "driver/vmm.h"

struct free_room
prospect_measure(struct device *device, CUcontext context)
{
	struct neighbours *neighbours = device->budget.neighbours;
	struct free_room room = {.group_bytes = UINT64_MAX};
	if (group_is_set(neighbours))
		room.group_bytes = neighbours->available_bytes;
	if (!context)
		context = pool_context(device->pool);
	if (context)
		context_card_free(context, &room.card_bytes);
	return room;
}

/* Room is measured second, so what a sleeper has given is never missed. */
struct verdict
prospect_judge(struct device *device, CUcontext context, struct need *need,
	       uint64_t request)
{
	struct ranking *ranking = needs_read(&device->budget);
	need->room = prospect_measure(device, context);
	if (!context && !pool_context(device->pool) &&
	    vmm_probe(device->ordinal, need->bytes))
		need->room.card_bytes = need->bytes;
	struct verdict verdict = {.card_lacking_bytes = sub_saturating(
					  need->bytes, need->room.card_bytes),
				  .group_lacking_bytes = sub_saturating(
					  need->bytes, need->room.group_bytes)};
	if (verdict.card_lacking_bytes || verdict.group_lacking_bytes)
		verdict.outlook = OUTLOOK_NONE;
	if (!ranking)
		return verdict;
	ranking->room = need->room;
	ranking->members[0].status.need = *need;
	verdict = ranking_judge(ranking, request);
	free(ranking);
	return verdict;
}

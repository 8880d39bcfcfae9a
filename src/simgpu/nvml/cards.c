/* cards.c: finding a card, and what it is called. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "call.h"

EXPORTED int
nvmlDeviceGetCount_v2(unsigned *count)
{
	TRY(call_check(count));
	*count = (unsigned)simgpu_card_count();
	return SUCCESS;
}

EXPORTED int
nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t *handle)
{
	TRY(call_check(handle));
	if (index >= (unsigned)simgpu_card_count())
		return INVALID_ARGUMENT;
	*handle = index + 1;
	return SUCCESS;
}

EXPORTED int
nvmlDeviceGetHandleByUUID(const char *uuid, uintptr_t *handle)
{
	TRY(call_check(uuid ? handle : NULL));
	struct simgpu_card card;
	for (uintptr_t next = 1; !call_read_card(next, handle, &card); next++) {
		if (strcasecmp(card.uuid, uuid) == 0) {
			*handle = next;
			return SUCCESS;
		}
	}
	return NOT_FOUND;
}

/* Card 0 is on bus 1. The domain before the bus may have any width. */
EXPORTED int
nvmlDeviceGetHandleByPciBusId_v2(const char *id, uintptr_t *handle)
{
	TRY(call_check(id ? handle : NULL));
	const char *colon = strchr(id, ':');
	unsigned bus = colon ? (unsigned)strtoul(colon + 1, NULL, 16) : 0;
	return nvmlDeviceGetHandleByIndex_v2(bus - 1, handle) ? NOT_FOUND
							      : SUCCESS;
}

EXPORTED int
nvmlDeviceGetIndex(uintptr_t handle, unsigned *index)
{
	struct simgpu_card card;
	TRY(call_read_card(handle, index, &card));
	*index = (unsigned)handle - 1;
	return SUCCESS;
}

EXPORTED int
nvmlDeviceGetName(uintptr_t handle, char *text, unsigned capacity)
{
	struct simgpu_card card;
	TRY(call_read_card(handle, text, &card));
	return call_give_text(text, capacity, "Simulated GPU");
}

EXPORTED int
nvmlDeviceGetUUID(uintptr_t handle, char *text, unsigned capacity)
{
	struct simgpu_card card;
	TRY(call_read_card(handle, text, &card));
	return call_give_text(text, capacity, card.uuid);
}

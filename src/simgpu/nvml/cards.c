/* cards.c: finding a card, and what it is called. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "call.h"

struct pci_address {
	char short_text[16];
	unsigned domain, bus, device;
	unsigned product_id, subsystem_id;
	char text[32];
};

static atomic_bool are_instances;

/* From now on the cards are named as MIG instances are. */
EXPORTED void
simgpu_nvml_name_instances(void)
{
	are_instances = true;
}

static const char *
uuid_of(struct simgpu_card *card)
{
	for (int i = 0; are_instances && i < 3; i++)
		card->uuid[i] = "MIG"[i];
	return card->uuid;
}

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
		if (strcasecmp(uuid_of(&card), uuid) == 0) {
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

/* The cards are no real product, so those ids are 0. */
EXPORTED int
nvmlDeviceGetPciInfo_v3(uintptr_t handle, struct pci_address *address)
{
	TRY(call_check_query(handle, address));
	unsigned bus = (unsigned)handle;
	*address = (struct pci_address){.bus = bus};
	snprintf(address->short_text, sizeof(address->short_text),
		 "0000:%02X:00.0", bus & 0xffff);
	snprintf(address->text, sizeof(address->text), "00000000:%02X:00.0",
		 bus);
	return SUCCESS;
}

EXPORTED int
nvmlDeviceGetIndex(uintptr_t handle, unsigned *index)
{
	TRY(call_check_query(handle, index));
	*index = (unsigned)handle - 1;
	return SUCCESS;
}

EXPORTED int
nvmlDeviceGetName(uintptr_t handle, char *text, unsigned capacity)
{
	TRY(call_check_query(handle, text));
	return call_give_text(text, capacity, "Simulated GPU");
}

EXPORTED int
nvmlDeviceGetUUID(uintptr_t handle, char *text, unsigned capacity)
{
	struct simgpu_card card;
	TRY(call_read_card(handle, text, &card));
	return call_give_text(text, capacity, uuid_of(&card));
}

/*
 * claims.h: a group's charges, kept where nothing can damage them.
 *
 * A claim is a read lock on the top folder of the state folder's file system.
 * Its offset names the group, the card and a slot, and its length is the
 * charge. It needs no file, disk space or right to write, it stays while its
 * owner is stopped, and the kernel drops it when its owner dies.
 *
 * The owner locks. A member makes these calls on the file thread.
 */
#pragma once

#include <stdint.h>

#include "budget/file_thread.h"

#define CLAIM_SLOTS 1024
#define CLAIM_NONE (-1)

/* It starts zeroed. */
struct claims {
	struct own_file top;
	uint64_t first_offset;
	uint32_t place; /* Those who see the same claims have the same. */
	bool has_slot;
	int own_slot;
	/* As last read: 0 for a free slot, else 1 more than its MiB. */
	uint32_t lengths[CLAIM_SLOTS];
};

/* These return 0 or an errno value. `folder` is a real, absolute path. */
int claims_open(struct claims *claims, const char *folder, const char *card,
		uint64_t group);
int claims_publish(struct claims *claims, uint64_t charged_bytes);
int claims_read(struct claims *claims);

/* What ties a ledger entry to our claim. It is 0 if we have none. */
uint32_t claims_tag(const struct claims *claims);

/* CLAIM_NONE if the tag's owner keeps no claim where we could see it. */
int claims_slot_of(const struct claims *claims, uint32_t tag);

/* A slot's charge, rounded up to a whole MiB. */
uint64_t claims_bytes(const struct claims *claims, int slot);

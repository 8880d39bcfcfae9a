/*
 * device.h: the cards that this process sees. A device is an ordinal here; a
 * card is a position in SIMGPU_CARDS. Nothing changes after cuInit.
 */
#pragma once

#include "calls.h"

#define NO_DEVICE (-1)
#define MULTIPROCESSORS 108
#define THREADS_PER_MULTIPROCESSOR 2048

extern int device_count;

bool device_exists(int device);
int device_card(int device);

/* NO_DEVICE if the card is hidden from this process. */
int device_of_card(int card);

uint64_t device_total_bytes(int device);

/* Checks the arguments of a call that answers a question about a device. */
CUresult device_check_query(const void *answer, int device);

/* Whether `device` can be given access to the memory of `owner`. */
bool device_reaches(int device, int owner);

/* Checks a request for access to the memory of `owner`, or of the host. */
CUresult device_check_access(const CUmemAccessDesc *wanted, size_t count,
			     int owner);

/* Applies a checked request to a table of access flags by device. */
void device_apply_access(uint8_t *access, const CUmemAccessDesc *wanted,
			 size_t count);

/* Reads the settings and opens the ledger, once. Needs no lock. */
bool cards_open(void);

/* "GPU-" and 36 more characters, which `capacity` must allow for. */
void card_uuid_text(int card, char *text, size_t capacity);

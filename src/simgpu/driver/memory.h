/* memory.h: physical memory, apart from any address that it is mapped at. */
#pragma once

#include "bytes.h"
#include "calls.h"

struct memory {
	struct bytes bytes;
	int device;   /* NO_DEVICE for the host. */
	bool charged; /* It takes room on the card in this process's name. */
	unsigned references;

	/* Sharing moves the bytes into a file. */
	int file;         /* -1 until then. */
	uint64_t file_id; /* Unique among processes. */
	struct link lingering;
};

/* Takes room on a card without any bytes. False if there is none. */
bool memory_charge(int device, uint64_t size);
void memory_credit(int device, uint64_t size);

/* By all processes. */
uint64_t memory_used_bytes(int device);

/* Both return one reference. The first gives NULL if the card is full. */
struct memory *memory_create(int device, uint64_t size);
struct memory *memory_create_uncharged(int device, uint64_t size);

void memory_release(struct memory *memory);

/* Gives the memory its file, unless it has one. */
CUresult memory_share(struct memory *memory);

/*
 * Opens a process's file anew, or returns -1. The owner stays charged for the
 * memory until the result and all its duplicates are closed.
 */
int memory_open_file(int pid, int file);

/* Takes over `file`, and closes it on failure. */
CUresult memory_import(int file, struct memory **imported);

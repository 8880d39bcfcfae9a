/*
 * ladder.h: tries a request, and makes room for it step by step until it fits
 * or nothing is left to try. Every route goes through here.
 */
#pragma once

#include "core/device.h"

/* A route puts this first in a struct of its own. */
struct attempt {
	/* Out of memory must leave nothing changed. */
	CUresult (*run)(struct attempt *attempt);
	struct device *device;
	struct place place;  /* Its context may be NULL. */
	uint64_t size_bytes; /* 0 where only the driver knows. */
	bool uses_pages;     /* The vmm arena can move its pages to it. */
	/* Set by the ladder. */
	bool is_retry;
	bool is_last_try;
};

CUresult ladder_climb(struct attempt *attempt);

/* A framework has run out of steps of its own, and is raising an error. */
void ladder_note_error(struct device *device, enum framework framework,
		       uint64_t requested_bytes);

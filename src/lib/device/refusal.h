/* refusal.h: explains refused requests, without an alarm for each retry. */
#pragma once

#include "device/supply.h"

void refusal_note(struct device *device, uint64_t requested_bytes,
		  const struct supply *supply);

/* Logs a framework's error at once. */
void refusal_note_error(struct device *device, enum framework framework,
			uint64_t requested_bytes);

/* The same, some time after it. The request is 0 if it is unknown. */
void refusal_note_arena_error(struct device *device, enum framework framework,
			      uint64_t requested_bytes, uint64_t live_bytes);

/* Call after a success, if the device's burst awaits recovery. */
void refusal_note_success(struct device *device, uint64_t size_bytes);

/* Logs the outcome of a refusal that has had its time, or any at exit. */
void refusal_settle(struct device *device, bool is_exiting);

uint64_t refusal_count(struct device *device);

/* refusal.h: explains refused requests, without an alarm for each retry. */
#pragma once

#include "device/device.h"

/* What a device could give at one moment. */
struct supply {
	uint64_t available_bytes; /* Left under the cap. */
	uint64_t card_free_bytes; /* As the driver reports it. */
	uint64_t spare_bytes;     /* Held by this process, and free. */
};

void refusal_note(struct device *device, uint64_t requested_bytes,
		  const struct supply *supply);

/* Logs a framework's error at once. Its figures have just been read. */
void refusal_note_error(struct device *device, enum framework framework,
			uint64_t requested_bytes, const struct supply *supply);

/* Call after a success, if the device's episode awaits recovery. */
void refusal_note_success(struct device *device, uint64_t size_bytes);

/* Logs the outcome of a refusal that has had its time, or any at exit. */
void refusal_settle(struct device *device, bool is_exiting);

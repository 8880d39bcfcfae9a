/* json_sleep.h: the JSON log's members about sleep and spill. */
#pragma once

#include "log/format.h"

void json_add_sleep_settings(struct buffer *out);

/* The process's totals. It adds nothing if the job cannot sleep. */
void json_add_sleep_totals(struct buffer *out);

void json_add_host_bytes(struct buffer *out,
			 const struct device_snapshot *device);
void json_add_sleep(struct buffer *out, const struct sleep_report *report);
void json_add_wake(struct buffer *out, const struct wake_report *report);

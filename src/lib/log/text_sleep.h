/*
 * text_sleep.h: what the text log says about sleep and spill. A job that uses
 * neither gets nothing from these.
 */
#pragma once

#include "log/format.h"

void text_sleep(struct buffer *out, const struct identity *identity,
		const struct sleep_report *report);
void text_wake(struct buffer *out, const struct identity *identity,
	       const struct wake_report *report);

/* These two go on with a line. */
void text_add_sleep_settings(struct buffer *out);
void text_add_host_bytes(struct buffer *out,
			 const struct device_snapshot *device);

/* These add whole lines, to a sample and to the summary. */
void text_add_waiting(struct buffer *out);
void text_add_sleep_summary(struct buffer *out);
void text_add_spill_summary(struct buffer *out,
			    const struct device_snapshot *device);

/* format.h: turns each kind of record into text or JSON. */
#pragma once

#include "base/buffer.h"
#include "common/config.h"
#include "log/identity.h"
#include "stats/frameworks.h"
#include "stats/sleep.h"

struct format {
	void (*start)(struct buffer *out, const struct identity *identity);
	void (*message)(struct buffer *out, const struct identity *identity,
			enum message_level level, const char *text);
	void (*sample)(struct buffer *out, const struct identity *identity,
		       struct snapshot_source *devices);
	/* It reads each device into `device`, and not onto a small stack. */
	void (*summary)(struct buffer *out, const struct identity *identity,
			struct snapshot_source *devices,
			struct device_snapshot *device);
	void (*defrag)(struct buffer *out, const struct identity *identity,
		       const struct device_snapshot *before,
		       const struct device_snapshot *after,
		       const char *trigger);
	void (*oom)(struct buffer *out, const struct identity *identity,
		    const struct refusal *refusal);
	void (*sleep)(struct buffer *out, const struct identity *identity,
		      const struct sleep_report *report);
	void (*wake)(struct buffer *out, const struct identity *identity,
		     const struct wake_report *report);
};

extern const struct format text_format;
extern const struct format json_format;

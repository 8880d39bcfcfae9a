/* text_summary.h: the text log's last record. */
#pragma once

#include "log/format.h"

void text_summary(struct buffer *out, const struct identity *identity,
		  struct snapshot_source *devices,
		  struct device_snapshot *device);

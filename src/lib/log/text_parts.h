/* text_parts.h: the phrases that the text log's records have in common. */
#pragma once

#include "log/format.h"

#define SIZE(bytes) units_bytes(bytes).text
#define PERCENT(value) units_decimal(value, 1).text

/* A name from outside must not move the terminal's cursor. */
void text_add_name(struct buffer *out, const char *name);

void text_add_prefix(struct buffer *out, const struct identity *identity);
void text_add_process(struct buffer *out, const struct identity *identity);
struct units_text text_seconds(const struct identity *identity);

void text_add_free_memory(struct buffer *out, const struct pool_sample *sample);
void text_add_framework_sample(struct buffer *out,
			       const struct framework_sample *sample);

/* Whether each of the framework's tensors is a block of our pool. */
bool text_is_served(const struct device_snapshot *device,
		    const struct framework_stats *stats);

/* Under a cache that is not ours, an index of 0 says nothing about the job. */
void text_add_pool_index(struct buffer *out,
			 const struct device_snapshot *device,
			 const char *label, const struct pool_sample *sample);

/* A whole line. It adds nothing for ADVICE_NONE. */
void text_add_advice(struct buffer *out, const struct advice *advice);

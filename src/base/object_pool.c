#include "base/object_pool.h"

#include <stdlib.h>

#include "base/units.h"

#define BATCH_RECORDS 512
#define CACHE_LINE_BYTES 64

void
object_pool_init(struct object_pool *objects, size_t record_bytes)
{
	*objects = (struct object_pool){.record_bytes = record_bytes};
}

void
object_pool_destroy(struct object_pool *objects)
{
	for (struct object_pool_link *batch = objects->batches, *next; batch;
	     batch = next) {
		next = batch->next;
		free(batch);
	}
	object_pool_init(objects, objects->record_bytes);
}

bool
object_pool_add_batch(struct object_pool *objects)
{
	size_t stride = objects->record_bytes;
	if (objects->padded_batch_count > 0)
		stride = round_up(stride, CACHE_LINE_BYTES);
	struct object_pool_link *batch =
		malloc(CACHE_LINE_BYTES + BATCH_RECORDS * stride);
	if (!batch)
		return false;
	batch->next = objects->batches;
	objects->batches = batch;
	objects->padded_batch_count -= objects->padded_batch_count > 0;

	char *records = (char *)batch + CACHE_LINE_BYTES -
			(uintptr_t)batch % CACHE_LINE_BYTES;
	for (size_t i = BATCH_RECORDS; i-- > 0;)
		object_pool_give(objects, records + i * stride);
	return true;
}

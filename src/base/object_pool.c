#include "base/object_pool.h"

#include <stdlib.h>

#define BATCH_RECORDS 512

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
	struct object_pool_link *batch =
		malloc(sizeof(*batch) + BATCH_RECORDS * objects->record_bytes);
	if (!batch)
		return false;
	batch->next = objects->batches;
	objects->batches = batch;

	char *records = (char *)(batch + 1);
	for (size_t i = BATCH_RECORDS; i-- > 0;)
		object_pool_give(objects, records + i * objects->record_bytes);
	return true;
}

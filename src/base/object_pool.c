#include "base/object_pool.h"

#include <stdlib.h>

#define BATCH_RECORDS 512

void
store_init(struct store *store, size_t record_bytes)
{
	*store = (struct store){.record_bytes = record_bytes};
}

void
store_destroy(struct store *store)
{
	for (struct store_link *batch = store->batches, *next; batch;
	     batch = next) {
		next = batch->next;
		free(batch);
	}
	store_init(store, store->record_bytes);
}

bool
store_add_batch(struct store *store)
{
	struct store_link *batch =
		malloc(sizeof(*batch) + BATCH_RECORDS * store->record_bytes);
	if (!batch)
		return false;
	batch->next = store->batches;
	store->batches = batch;

	char *records = (char *)(batch + 1);
	for (size_t i = BATCH_RECORDS; i-- > 0;)
		store_give(store, records + i * store->record_bytes);
	return true;
}

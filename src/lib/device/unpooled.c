#include "device/unpooled.h"

#include <stdlib.h>

#include "base/list.h"
#include "device/mempools.h"
#include "device/pending_frees.h"
#include "driver/mem.h"
#include "log/trace.h"
#include "reclaim/retry.h"
#include "stats/holders.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct hash blocks; /* Guarded by lock. */
static struct hash arrays; /* Guarded by lock. */

static struct hash *
table_of(enum unpooled_kind kind)
{
	return kind == UNPOOLED_ARRAY ? &arrays : &blocks;
}

struct unpooled_block *
unpooled_take(enum unpooled_kind kind, uint64_t key)
{
	pthread_mutex_lock(&lock);
	struct hash_link *link = hash_find(table_of(kind), key);
	if (link)
		hash_remove(table_of(kind), link);
	pthread_mutex_unlock(&lock);
	return link ? CONTAINER_OF(link, struct unpooled_block, link) : NULL;
}

static void
store(struct unpooled_block *record)
{
	pthread_mutex_lock(&lock);
	hash_insert(table_of(record->kind), &record->link, record->link.key);
	pthread_mutex_unlock(&lock);
}

static void
retire(struct unpooled_block *record, const struct stream_ref *stream)
{
	struct device *device = record->device;
	pool_count_unpooled(device->pool, record->origin, record->size_bytes,
			    false);
	if (record->mempool)
		mempool_note_free(record->mempool, record->size_bytes);
	else if (record->kind == UNPOOLED_MANAGED)
		budget_remove_managed(&device->budget, record->charged_bytes);
	else if (stream)
		pending_frees_add(device, stream, record->charged_bytes);
	else
		budget_release(&device->budget, record->charged_bytes);
	if (trace_is_on)
		trace_event(false, device->ordinal, record->serial,
			    record->size_bytes, stream);
	free(record);
}

void
unpooled_finish_free(struct unpooled_block *record, CUresult result,
		     const struct stream_ref *stream)
{
	if (record && result == CUDA_SUCCESS)
		retire(record, stream);
	else if (record)
		store(record);
}

void
unpooled_add(struct unpooled_block *record, uint64_t key,
	     const struct stream_ref *stream)
{
	/* If the key is in use again, its last owner went unseen. */
	struct unpooled_block *stale = unpooled_take(record->kind, key);
	if (stale)
		retire(stale, NULL);

	struct device *device = record->device;
	record->serial = pool_count_unpooled(device->pool, record->origin,
					     record->size_bytes, true);
	if (trace_is_on)
		trace_event(true, device->ordinal, record->serial,
			    record->size_bytes, stream);
	record->link.key = key;
	store(record);
}

struct outside_attempt {
	struct attempt attempt;
	struct outside_call *call;
};

static CUresult
run_within_cap(struct attempt *attempt)
{
	struct outside_call *call = ((struct outside_attempt *)attempt)->call;
	struct budget *budget = &attempt->device->budget;
	uint64_t reserved_bytes = native_cost_bytes(call->size_bytes);
	if (!budget_reserve(budget, reserved_bytes))
		return CUDA_ERROR_OUT_OF_MEMORY;

	CUresult result = call->run(call);
	uint64_t cost_bytes = native_cost_bytes(call->size_bytes);
	if (result == CUDA_SUCCESS && cost_bytes > reserved_bytes) {
		if (budget_reserve(budget, cost_bytes - reserved_bytes))
			reserved_bytes = cost_bytes;
		else if (call->undo(call->key) == CUDA_SUCCESS)
			result = CUDA_ERROR_OUT_OF_MEMORY;
	}
	budget_commit(budget, reserved_bytes,
		      result == CUDA_SUCCESS ? cost_bytes : 0);
	return result;
}

CUresult
outside_alloc(struct device *device, const struct stream_ref *stream,
	      struct outside_call *call)
{
	struct unpooled_block *record = malloc(sizeof(*record));
	if (!record)
		return CUDA_ERROR_OUT_OF_MEMORY;

	struct outside_attempt attempt = {{run_within_cap, device, *stream,
					   .size_bytes = call->size_bytes},
					  call};
	bool is_managed = call->kind == UNPOOLED_MANAGED;
	CUresult result =
		is_managed ? call->run(call) : ladder_climb(&attempt.attempt);
	if (result != CUDA_SUCCESS) {
		free(record);
		return result;
	}

	*record = (struct unpooled_block){
		.kind = call->kind,
		.origin = holders_origin(call->route),
		.device = device,
		.context = stream->context,
		.size_bytes = call->size_bytes,
		.charged_bytes = native_cost_bytes(call->size_bytes),
	};
	if (is_managed) {
		budget_add_managed(&device->budget, record->charged_bytes);
		device->is_used = true;
	}
	unpooled_add(record, call->key, NULL);
	return CUDA_SUCCESS;
}

struct sweep {
	CUcontext context;
	struct hash_link *dead;
};

static void
sweep_locked(struct hash_link *link, void *argument)
{
	struct sweep *sweep = argument;
	struct unpooled_block *record =
		CONTAINER_OF(link, struct unpooled_block, link);
	if (record->context != sweep->context)
		return;
	hash_remove(table_of(record->kind), link);
	link->next = sweep->dead;
	sweep->dead = link;
}

void
unpooled_forget_context(CUcontext context)
{
	pending_frees_forget_context(context);
	struct sweep sweep = {context, NULL};
	pthread_mutex_lock(&lock);
	hash_for_each(&blocks, sweep_locked, &sweep);
	hash_for_each(&arrays, sweep_locked, &sweep);
	pthread_mutex_unlock(&lock);

	for (struct hash_link *link = sweep.dead, *next; link; link = next) {
		next = link->next;
		retire(CONTAINER_OF(link, struct unpooled_block, link), NULL);
	}
}

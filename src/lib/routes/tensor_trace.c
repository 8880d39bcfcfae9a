#include "routes/tensor_trace.h"

#include <stdlib.h>

#include "base/elf.h"
#include "base/hash.h"
#include "base/trace_notes.h"
#include "common/thread.h"
#include "driver/capture.h"
#include "frameworks/adapter.h"

/* What a free must repeat. */
struct traced_tensor {
	struct hash_link link; /* First. Its key is the tensor's id. */
	uint64_t size_bytes;
	CUstream stream;
};

/* A segment that was made during a capture, and so is of a private pool. */
struct graph_segment {
	struct graph_segment *next;
	uint64_t address;
	uint64_t size_bytes;
	uint64_t pool;
};

/* c10::cuda::CUDAStream. The default stream has the id 0. */
struct pytorch_stream {
	int8_t device[2];
	int64_t id;
};

static _Thread_local uint64_t requested_bytes
	__attribute__((tls_model("initial-exec")));

static struct mutex lock = MUTEX(LOCK_TABLE);
/* All guarded by lock. */
static struct hash tensors;
static struct graph_segment *graph_segments;
static uint64_t pool_count;
static uint64_t marked_pool;
static uint64_t marked_unseen;
static uint64_t marked_context_bytes;
static uint64_t unsized_count;
static const struct device *emptied_device; /* Since the last tensor. */
static struct {
	uint64_t graph_count; /* It tells one capture from the next. */
	uint64_t pool;
} capture;

static void
mark_unseen_locked(const struct device *device, enum trace_unseen unseen)
{
	if (!(marked_unseen & unseen))
		trace_mark(device->ordinal, TRACE_MARK_UNSEEN, unseen, NULL);
	marked_unseen |= unseen;
}

static CUstream
current_stream(const struct device *device)
{
	static struct pytorch_stream (*_Atomic get)(int8_t ordinal);
	if (!get)
		get = elf_symbol("libc10_cuda.so",
				 "_ZN3c104cuda20getCurrentCUDAStreamEa");
	return get ? (CUstream)get((int8_t)device->ordinal).id : NULL;
}

static bool
is_set(const char *variable)
{
	const char *text = getenv(variable);
	return text && *text;
}

/* Captures that share a pool show it by using the same segments. */
static uint64_t
pool_of_locked(uint64_t address)
{
	if (!capture_is_under_way())
		return 0;
	for (struct graph_segment *at = graph_segments; at; at = at->next) {
		if (address - at->address >= at->size_bytes)
			continue;
		capture.graph_count = capture_graph_count;
		return capture.pool = at->pool;
	}
	return 0;
}

static uint64_t
id_of(const struct device *device, const struct pool_tensor *tensor)
{
	return (uint64_t)device->ordinal * TRACE_IDS_PER_DEVICE +
	       tensor->serial;
}

void
tensor_trace_request(uint64_t size_bytes)
{
	requested_bytes = size_bytes;
}

void
tensor_trace_alloc(struct device *device, const struct pool_tensor *tensor)
{
	bool is_sized =
		requested_bytes > 0 && requested_bytes <= tensor->size_bytes;
	struct traced_tensor traced = {
		.size_bytes = is_sized ? requested_bytes : tensor->size_bytes,
		.stream = current_stream(device),
	};
	requested_bytes = 0;
	struct traced_tensor *kept = malloc(sizeof(*kept));

	mutex_lock(&lock);
	if (kept) {
		*kept = traced;
		hash_insert(&tensors, &kept->link, id_of(device, tensor));
	}
	if (tensor->serial == 1 &&
	    (is_set("PYTORCH_ALLOC_CONF") || is_set("PYTORCH_CUDA_ALLOC_CONF")))
		mark_unseen_locked(device, TRACE_UNSEEN_SETTINGS);
	/* The allocator is wrapped only while it serves its first tensor. */
	if (!is_sized && tensor->serial > 1 && ++unsized_count == 16)
		mark_unseen_locked(device, TRACE_UNSEEN_SIZES);
	uint64_t context_bytes = device->budget.overhead_bytes;
	if (context_bytes > marked_context_bytes) {
		trace_mark(device->ordinal, TRACE_MARK_CONTEXT, context_bytes,
			   NULL);
		marked_context_bytes = context_bytes;
	}
	uint64_t pool = pool_of_locked(tensor->address);
	if (pool != marked_pool)
		trace_mark(device->ordinal, TRACE_MARK_POOL, pool, NULL);
	marked_pool = pool;
	emptied_device = NULL;
	trace_event(true, device->ordinal,
		    TRACE_FIRST_TENSOR_ID + tensor->serial, traced.size_bytes,
		    &(struct stream_ref){.handle = traced.stream});
	mutex_unlock(&lock);
}

void
tensor_trace_free(struct device *device, const struct pool_tensor *tensor)
{
	struct traced_tensor traced = {.size_bytes = tensor->size_bytes};

	mutex_lock(&lock);
	struct hash_link *link = hash_take(&tensors, id_of(device, tensor));
	if (link)
		traced = *(struct traced_tensor *)link;
	emptied_device = NULL;
	trace_event(false, device->ordinal,
		    TRACE_FIRST_TENSOR_ID + tensor->serial, traced.size_bytes,
		    &(struct stream_ref){.handle = traced.stream});
	mutex_unlock(&lock);
	free(link);
}

void
tensor_trace_refusal(struct device *device, uint64_t size_bytes)
{
	trace_mark(device->ordinal, TRACE_MARK_REFUSED, size_bytes,
		   &(struct stream_ref){.handle = current_stream(device)});
}

void
tensor_trace_segment(uint64_t address, uint64_t size_bytes)
{
	struct graph_segment *segment =
		capture_is_under_way() ? malloc(sizeof(*segment)) : NULL;
	bool may_be_in_mempool = !segment && pytorch_has_user_pools();

	mutex_lock(&lock);
	if (may_be_in_mempool && this_thread.device)
		mark_unseen_locked(this_thread.device, TRACE_UNSEEN_MEMPOOL);
	if (segment) {
		if (capture.graph_count != capture_graph_count)
			capture.pool = ++pool_count;
		capture.graph_count = capture_graph_count;
		*segment = (struct graph_segment){graph_segments, address,
						  size_bytes, capture.pool};
		graph_segments = segment;
	}
	mutex_unlock(&lock);
}

void
tensor_trace_segment_free(uint64_t address, bool is_flush)
{
	const struct device *device = this_thread.device;

	mutex_lock(&lock);
	struct graph_segment **place = &graph_segments;
	while (*place && (*place)->address != address)
		place = &(*place)->next;
	struct graph_segment *segment = *place;
	if (segment)
		*place = segment->next;
	if (device && (segment || (!is_flush && device != emptied_device))) {
		trace_mark(device->ordinal, TRACE_MARK_EMPTIED,
			   segment ? segment->pool : 0, NULL);
		emptied_device = device;
	}
	mutex_unlock(&lock);
	free(segment);
}

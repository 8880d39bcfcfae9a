/*
 * PyTorch asks for a segment, and if that is refused, flushes its cache and
 * asks again. Only the second request may have pages from inside other
 * segments, or spill, so a job that fits without those gets the layout that it
 * would have had.
 *
 * A tensor that lands on absent pages gets them in a wrapper of the allocator,
 * where PyTorch's lock is free and the tensor can still be refused.
 */
#include "routes/pytorch.h"

#include <pthread.h>
#include <unwind.h>

#include "common/config.h"
#include "device/refusal.h"
#include "driver/capture.h"
#include "frameworks/pytorch_allocator.h"
#include "routes/cudnn_probe.h"
#include "routes/python_lines.h"
#include "routes/tensors.h"

/* Its sizes of segment. */
#define SEGMENT_UNIT_BYTES (2 * MIB)
#define SMALL_TENSOR_BYTES MIB
#define SHARED_TENSOR_BYTES (10 * MIB)
#define SHARED_SEGMENT_BYTES (20 * MIB)

/* It answers a request of this size with an out-of-memory error. */
#define IMPOSSIBLE_BYTES (UINT64_C(1) << 60)

/* Another process can take the room that a flush has made. */
#define FLUSH_LIMIT 3

/* One call of a wrapper. `device` is set if its tensor still lacks pages. */
struct pytorch_call {
	struct pytorch_call *outer;
	struct device *device;
	struct pool_tensor tensor;
};

static bool is_followed;
static pthread_once_t wrapping = PTHREAD_ONCE_INIT;
static const char *paging_obstacle;

static void
set_call(struct pytorch_call *call)
{
	this_thread.pytorch = (struct pytorch_thread){.call = call};
}

/*
 * The unwinder calls this personality routine when an exception ends a call.
 * Unlike a clean-up attribute, it needs no library but libc.
 */
__attribute__((used)) static _Unwind_Reason_Code
note_unwinding(int version, _Unwind_Action actions)
{
	(void)version;
	if (actions & _UA_CLEANUP_PHASE)
		set_call(NULL);
	return _URC_CONTINUE_UNWIND;
}

/* The function that has this must not be inlined, or be split by a branch. */
#define CALL_PYTORCH(record, expression)                                       \
	({                                                                     \
		__asm__(".cfi_personality 0x1b, note_unwinding");              \
		(record)->outer = this_thread.pytorch.call;                    \
		(record)->device = NULL;                                       \
		set_call(record);                                              \
		__auto_type answer = (expression);                             \
		set_call((record)->outer);                                     \
		answer;                                                        \
	})

__attribute__((noinline)) static struct pytorch_pointer
call_allocate(struct pytorch_call *call, void *self, size_t size_bytes)
{
	return CALL_PYTORCH(call, pytorch_real.allocate(self, size_bytes));
}

__attribute__((noinline)) static void *
call_raw_alloc(struct pytorch_call *call, void *self, size_t size_bytes)
{
	return CALL_PYTORCH(call, pytorch_real.raw_alloc(self, size_bytes));
}

__attribute__((noinline)) static void *
call_with_stream(struct pytorch_call *call, void *self, size_t size_bytes,
		 CUstream stream)
{
	return CALL_PYTORCH(call, pytorch_real.raw_alloc_with_stream(
					  self, size_bytes, stream));
}

static void
raise_error(void)
{
	probe_end_search();
	call_allocate(&(struct pytorch_call){0}, pytorch_allocator,
		      IMPOSSIBLE_BYTES);
}

/*
 * On a stream that owns no segment, PyTorch has to ask for one. So it flushes,
 * and then either gets it or raises its own error. That unwinds through our
 * frames, which hold no lock.
 */
static void
flush_or_raise(struct device *device, size_t size_bytes)
{
	CUstream stream = device->unused_stream;
	if (!stream && CONTEXT_CALL(pool_context(device->pool),
				    driver.stream_create(
					    &stream, CU_STREAM_NON_BLOCKING)) !=
			       CUDA_SUCCESS)
		return;
	device->unused_stream = stream;
	void *block = call_with_stream(&(struct pytorch_call){0},
				       pytorch_allocator, size_bytes, stream);
	/* It owns a segment now. If destroyed, its handle could come again. */
	device->unused_stream = NULL;
	pytorch_real.raw_delete(pytorch_allocator, block);
}

/* A tensor that is refused its pages is never charged to a line. */
static bool
back(struct device *device, struct pool_tensor *tensor)
{
	bool is_backed =
		tensors_back(device, tensor, (void *)pytorch_real.allocate);
	if (is_backed && settings.stacks)
		python_lines_add(device->ordinal, tensor->address,
				 tensor->size_bytes);
	return is_backed;
}

/* Returns false to have the tensor allocated again. */
__attribute__((noinline)) static bool
back_or_refuse(struct pytorch_call *call, size_t size_bytes, int flush_count)
{
	if (back(call->device, &call->tensor))
		return true;
	pytorch_real.raw_delete(pytorch_allocator,
				(void *)call->tensor.address);
	if (flush_count == FLUSH_LIMIT)
		raise_error();
	flush_or_raise(call->device, size_bytes);
	return false;
}

#define WRAP(function, ...)                                                    \
	for (int flush_count = 0;; flush_count++) {                            \
		struct pytorch_call call;                                      \
		if (trace_is_on)                                               \
			tensor_trace_request(size_bytes);                      \
		__auto_type block = function(&call, self, __VA_ARGS__);        \
		if (!call.device ||                                            \
		    back_or_refuse(&call, size_bytes, flush_count))            \
			return block;                                          \
	}

static struct pytorch_pointer
allocate(void *self, size_t size_bytes)
{
	WRAP(call_allocate, size_bytes)
}

static void *
raw_alloc(void *self, size_t size_bytes)
{
	WRAP(call_raw_alloc, size_bytes)
}

static void *
raw_alloc_with_stream(void *self, size_t size_bytes, CUstream stream)
{
	WRAP(call_with_stream, size_bytes, stream)
}

static void
look_at_pytorch(void)
{
	is_followed =
		settings.framework != MODE_IGNORE && pytorch_reports_tensors();
	if (settings.stacks && settings.framework != MODE_IGNORE &&
	    !is_followed)
		message(LEVEL_WARN,
			"POOL_STACKS names no lines, because PyTorch reports no tensors, as when its cache is turned off");
}

bool
pytorch_is_followed(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, look_at_pytorch);
	return is_followed;
}

static void
wrap_allocator(void)
{
	paging_obstacle = pytorch_wrap_allocator(&(struct pytorch_functions){
		allocate, raw_alloc, raw_alloc_with_stream, NULL});
}

static void
start_paging(void)
{
	pthread_once(&wrapping, wrap_allocator);
	if (paging_obstacle)
		message(LEVEL_WARN,
			"PyTorch's cache is not paged, because %s; it is treated as under POOL_FRAMEWORK=cooperate",
			paging_obstacle);
}

static bool
pages_on(struct device *device)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	if (device->plain_arena != ARENA_VMM ||
	    !options_allow_paging(&settings))
		return false;
	pthread_once(&once, start_paging);
	/* Without paging or a floor, mapped memory has only drawbacks. */
	if (paging_obstacle && device->floor_bytes == 0 &&
	    settings.backing == BACKING_AUTO)
		device->plain_arena = ARENA_DRIVER;
	return !paging_obstacle;
}

bool
pytorch_prepare_segment(struct device *device, struct pool_request *request)
{
	if (settings.stacks)
		python_lines_prepare();
	bool is_paged = pages_on(device);
	request->arena = device->plain_arena;
	if (!pytorch_is_followed() ||
	    request->size_bytes % SEGMENT_UNIT_BYTES != 0)
		return true;
	/* Only the wrappers know the size that a tensor asks for. */
	if (trace_is_on)
		pthread_once(&wrapping, wrap_allocator);
	/* During a capture it cannot flush, and asks only once. */
	bool is_last = this_thread.pytorch.request_count++ > 0 ||
		       capture_is_under_way();
	return tensors_prepare_segment(device, request, is_paged, is_last);
}

void
pytorch_note_segment(uint64_t address, uint64_t size_bytes)
{
	probe_end_search();
	this_thread.pytorch.segment = address;
	this_thread.pytorch.segment_bytes = size_bytes;
	if (trace_is_on)
		tensor_trace_segment(address, size_bytes);
}

/* A flush keeps its pages for the next request. empty_cache() does not. */
void
pytorch_note_free(uint64_t address)
{
	bool is_flush = this_thread.pytorch.request_count > 0;
	if (trace_is_on)
		tensor_trace_segment_free(address, is_flush);
	if (is_flush)
		return;
	DEVICE_FOR_EACH (device)
		pool_release_free_pages(device->pool);
}

__attribute__((hot)) void
pytorch_note_tensor(int ordinal, uint64_t address, int64_t size_bytes,
		    uint64_t reserved_bytes)
{
	struct device *device = device_find(ordinal);
	if (!device)
		return;
	struct pool_tensor tensor = {address, (uint64_t)size_bytes,
				     reserved_bytes,
				     .wants_serial = trace_is_on};
	if (size_bytes < 0) {
		tensors_remove(device, &tensor);
		if (settings.stacks)
			python_lines_remove(address);
		return;
	}

	/* A block is known to be a segment once a tensor is reported in it. */
	struct pytorch_thread *thread = &this_thread.pytorch;
	if (thread->segment == address)
		pool_add_segment(device->pool, address, thread->segment_bytes);
	set_call(thread->call);
	if (tensors_add(device, &tensor)) {
		if (settings.stacks)
			python_lines_add(ordinal, address, tensor.size_bytes);
		return;
	}
	if (thread->call && !thread->call->device) {
		thread->call->device = device;
		thread->call->tensor = tensor;
	} else if (!back(device, &tensor)) {
		/* The block leaks, which is better than one without memory. */
		raise_error();
	}
}

void
pytorch_note_error(int ordinal, uint64_t size_bytes)
{
	this_thread.pytorch.request_count = 0;
	probe_note_error();
	if (settings.stacks)
		python_lines_prepare();
	struct device *device = device_find(ordinal);
	/* The log names what was asked of CUDA, as PyTorch's message does. */
	uint64_t segment_bytes =
		size_bytes > SMALL_TENSOR_BYTES &&
				size_bytes < SHARED_TENSOR_BYTES
			? SHARED_SEGMENT_BYTES
			: round_up(size_bytes, SEGMENT_UNIT_BYTES);
	if (device && trace_is_on)
		tensor_trace_refusal(device, size_bytes);
	if (device)
		refusal_note_error(device, FRAMEWORK_PYTORCH, segment_bytes);
}

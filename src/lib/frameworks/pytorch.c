/*
 * pytorch.c: PyTorch's allocator. The calls are those behind torch.cuda's, as
 * the public wrappers are Python code and would show up in the job's profiles.
 */
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/elf.h"
#include "base/units.h"
#include "frameworks/adapter.h"

void (*pytorch_on_error)(int device, uint64_t requested_bytes);

static atomic_bool has_expandable_segments;

static struct object *
started_module(void)
{
	struct object *cuda = python_module("torch.cuda");
	bool is_started = python_to_flag(python_get(cuda, "._initialized"));
	python_drop(cuda);
	return is_started ? python_module("torch._C") : NULL;
}

/* PyTorch numbers the pools that the job makes, starting at 1. */
static bool
has_user_pools(void)
{
	const _Atomic uint64_t *next =
		elf_symbol("libtorch_cuda.so", "_ZN2at4cuda7MemPool4uid_E");
	if (!next)
		next = elf_symbol("libc10_cuda.so",
				  "_ZN3c104cuda7MemPool4uid_E");
	return next && *next > 1;
}

/*
 * We wait for the allocator's lock with the GIL. A pool's pluggable allocator
 * runs under that lock, and may call Python. So a job with pools is entered
 * only by its main thread, and only while no other runs Python.
 */
static bool
could_deadlock(void)
{
	if (!has_user_pools())
		return false;
	struct object *threads = python_module("_thread");
	uint64_t other_count =
		python_to_number(python_call(threads, "._count", "()"));
	python_drop(threads);
	return other_count > 0 || syscall(SYS_gettid) != getpid();
}

static struct object *
on_error(struct object *self, struct object *arguments)
{
	(void)self;
	uint64_t device = python_to_number(python_item(arguments, 0));
	uint64_t size_bytes = python_to_number(python_item(arguments, 1));
	if (device != PYTHON_NO_NUMBER && size_bytes != PYTHON_NO_NUMBER)
		pytorch_on_error((int)device, size_bytes);
	return python_none();
}

/* This tells an error from a refusal that PyTorch goes on to recover from. */
static void
observe_errors(struct object *torch)
{
	static const struct python_method method =
		PYTHON_METHOD("vrampool_out_of_memory", on_error);
	static atomic_flag is_observing = ATOMIC_FLAG_INIT;
	if (!atomic_flag_test_and_set(&is_observing))
		python_drop(python_call(
			torch, "._cuda_attach_out_of_memory_observer", "(N)",
			python.PyCFunction_NewEx(&method, NULL, NULL)));
}

static const char *
native_name(void)
{
	return has_expandable_segments ? ALLOCATOR_EXPANDABLE : "native";
}

static void
read_statistics(struct object *statistics, struct reading *reading)
{
#define STAT(path) python_to_number(python_get(statistics, path))
	reading->now.live_bytes = STAT("/allocated_bytes/all/current");
	reading->now.held_bytes = STAT("/reserved_bytes/all/current");
	reading->peak_live_bytes = STAT("/allocated_bytes/all/peak");
	reading->peak_held_bytes = STAT("/reserved_bytes/all/peak");
	reading->traffic = STAT("/allocation/all/allocated") +
			   STAT("/allocation/all/freed");
	/* The other allocators answer 0 without counting. */
	if (reading->is_uncached || has_expandable_segments)
		return;
	reading->now.stranded_bytes = STAT("/inactive_split_bytes/all/current");
	reading->peak_stranded_bytes = STAT("/inactive_split_bytes/all/peak");
#undef STAT
}

static bool
read_pytorch(int device, struct reading *reading)
{
	struct object *torch = started_module();
	char backend[32];
	python_to_text(python_call(torch, "._cuda_getAllocatorBackend", "()"),
		       backend, sizeof(backend));
	bool is_native = strcmp(backend, "native") == 0;
	reading->is_uncached = strcmp(backend, "cudaMallocAsync") == 0;
	reading->allocator = is_native ? native_name() : "cudaMallocAsync";
	if (is_native)
		observe_errors(torch);

	/* An allocator that the job has plugged in has no statistics. */
	struct object *statistics =
		is_native || reading->is_uncached
			? python_call(torch, "._cuda_memoryStats", "(i)",
				      device)
			: NULL;
	read_statistics(statistics, reading);
	python_drop(statistics);
	python_drop(torch);
	return statistics && reading->peak_held_bytes > 0;
}

/* With history on, a snapshot resolves every stack, which can take seconds. */
static struct object *
take_snapshot(struct object *torch)
{
	if (python_to_flag(python_call(torch, "._cuda_isHistoryEnabled", "()")))
		return NULL;
	struct object *snapshot =
		python_call(torch, "._cuda_memorySnapshot", "(z)", NULL);
	/* Older versions take no argument. */
	return snapshot ? snapshot
			: python_call(torch, "._cuda_memorySnapshot", "()");
}

/* An expandable segment gives back any whole page that is free. */
static uint64_t
stranded_by_pages(struct object *segment, uint64_t offset, uint64_t size_bytes)
{
	uint64_t page_bytes =
		python_equals(python_get(segment, "/segment_type"), "small")
			? 2 * MIB
			: 20 * MIB;
	uint64_t first = (offset + page_bytes - 1) / page_bytes;
	uint64_t last = (offset + size_bytes) / page_bytes;
	return size_bytes - sub_saturating(last, first) * page_bytes;
}

static void
add_segment(struct object *segment, uint64_t *largest_bytes,
	    uint64_t *stranded_bytes)
{
	if (python_to_flag(python_get(segment, "/is_expandable")))
		has_expandable_segments = true;
	struct object *blocks = python_get(segment, "/blocks");
	struct object *block;
	uint64_t offset = 0;
	for (ssize_t i = 0; (block = python_item(blocks, i)); i++) {
		uint64_t size = python_to_number(python_get(block, "/size"));
		if (python_equals(python_get(block, "/state"), "inactive")) {
			*largest_bytes = max_u64(*largest_bytes, size);
			*stranded_bytes +=
				stranded_by_pages(segment, offset, size);
		}
		offset += size;
		python_drop(block);
	}
	python_drop(blocks);
}

static void
scan_blocks(int device, struct reading *reading)
{
	struct object *torch = started_module();
	struct object *snapshot = take_snapshot(torch);
	struct object *segments = python_get(snapshot, "/segments");
	struct object *segment;
	uint64_t largest_bytes = 0;
	uint64_t stranded_bytes = 0;
	for (ssize_t i = 0; (segment = python_item(segments, i)); i++) {
		if (python_to_number(python_get(segment, "/device")) ==
		    (uint64_t)device)
			add_segment(segment, &largest_bytes, &stranded_bytes);
		python_drop(segment);
	}
	if (segments)
		reading->now.largest_free_bytes = largest_bytes;
	if (segments && has_expandable_segments) {
		reading->now.stranded_bytes = stranded_bytes;
		reading->peak_stranded_bytes = STAT_UNKNOWN;
	}
	reading->allocator = native_name();
	python_drop(segments);
	python_drop(snapshot);
	python_drop(torch);
}

static void
empty_cache(void)
{
	struct object *torch = started_module();
	python_drop(python_call(torch, "._cuda_emptyCache", "()"));
	python_drop(torch);
}

const struct adapter pytorch_adapter = {
	.keeps_gil = true,
	.could_deadlock = could_deadlock,
	.read = read_pytorch,
	.scan_blocks = scan_blocks,
	.empty_cache = empty_cache,
};

/*
 * A view maps a page at a second address. These checks write through one
 * address and read through the other, with no host wait between.
 */
#include "cli/doctor/copy_kernel.h"
#include "cli/doctor/fixture.h"

/* A write by a kernel lasts long enough for a dependent launch to start. */
#define WRITE_DELAY_NS 20000

#define SLOTS_BYTES (8 * MIB)
#define MOST_STEPS 64

/* The smaller size stays in the first-level caches from step to step. */
static const size_t step_sizes[] = {64 * KIB, 2 * MIB};

enum operation {
	BY_COPY,
	BY_FILL, /* It cannot read. */
	BY_KERNEL,
	BY_DEPENDENT_KERNEL,
};

static const char *const operation_names[] = {"a copy", "a fill", "a kernel",
					      "a dependent launch"};

struct trial {
	enum operation writer;
	enum operation reader;
	int stream_count;
};

/* What the trials of one check share. */
struct workspace {
	CUmemGenericAllocationHandle page;
	CUdeviceptr addresses[2]; /* Both map the page. */
	/* One slot for each step: what it writes, and what it has read. */
	CUdeviceptr sources;
	CUdeviceptr results;
	CUstream streams[2];
	CUevent event;
};

static void
map_at(const struct workspace *workspace, CUdeviceptr address)
{
	MUST(cuMemMap, address, fixture_page_bytes(), 0, workspace->page, 0);
	expect_result(
		fixture_set_access(address, fixture_page_bytes(), card.ordinal),
		CUDA_SUCCESS, "cuMemSetAccess");
}

static struct workspace
open_workspace(void)
{
	struct workspace workspace = {.page = fixture_handle(1)};
	for (int i = 0; i < 2; i++) {
		workspace.addresses[i] = fixture_reserve(1);
		workspace.streams[i] = fixture_stream();
		map_at(&workspace, workspace.addresses[i]);
	}
	workspace.sources = fixture_block(SLOTS_BYTES);
	workspace.results = fixture_block(SLOTS_BYTES);
	workspace.event = fixture_event();
	return workspace;
}

static void
queue_copy(enum operation operation, CUstream stream, CUdeviceptr to,
	   CUdeviceptr from, uint64_t size_bytes, uint64_t delay_ns)
{
	bool is_dependent = operation == BY_DEPENDENT_KERNEL;
	if (operation == BY_COPY)
		MUST(cuMemcpyDtoDAsync, to, from, size_bytes, stream);
	else
		copy_kernel_launch(is_dependent, stream, to, from, size_bytes,
				   delay_ns);
}

/* A run of steps that is queued as a whole, and looked at afterwards. */
struct run {
	const struct workspace *workspace;
	struct trial trial;
	CUdeviceptr first;
	CUdeviceptr second;
	size_t size_bytes;
	int stream_index;
};

static int
value_of(size_t step)
{
	return (int)step + 1;
}

/* With two streams, each operation waits for the last one in the other. */
static CUstream
next_stream(struct run *run)
{
	const struct workspace *workspace = run->workspace;
	if (run->trial.stream_count == 2) {
		MUST(cuEventRecord, workspace->event,
		     workspace->streams[run->stream_index]);
		run->stream_index = !run->stream_index;
		MUST(cuStreamWaitEvent, workspace->streams[run->stream_index],
		     workspace->event, 0);
	}
	return workspace->streams[run->stream_index];
}

static void
queue_write(struct run *run, CUdeviceptr to, size_t step)
{
	CUstream stream = next_stream(run);
	if (run->trial.writer == BY_FILL)
		MUST(cuMemsetD8Async, to, (unsigned char)value_of(step),
		     run->size_bytes, stream);
	else
		queue_copy(run->trial.writer, stream, to,
			   run->workspace->sources + step * run->size_bytes,
			   run->size_bytes, WRITE_DELAY_NS);
}

/*
 * Each step ends with a read through the second address. An even one writes
 * through the first. An odd one writes the last value there again and then its
 * own through the second, as happens when the pool reuses a freed block.
 */
static void
queue_step(struct run *run, size_t step)
{
	if (step % 2)
		queue_write(run, run->first, step - 1);
	queue_write(run, step % 2 ? run->second : run->first, step);
	queue_copy(run->trial.reader, next_stream(run),
		   run->workspace->results + step * run->size_bytes,
		   run->second, run->size_bytes, 0);
}

/* Returns NULL, or what went wrong. */
static const char *
find_fault(struct run *run)
{
	const struct workspace *workspace = run->workspace;
	size_t size_bytes = run->size_bytes;
	size_t step_count = min_u64(SLOTS_BYTES / size_bytes, MOST_STEPS);
	for (size_t step = 0; step < step_count; step++)
		fixture_fill(workspace->sources + step * size_bytes, size_bytes,
			     value_of(step));
	fixture_fill(workspace->results, SLOTS_BYTES, 0);
	fixture_fill(run->first, size_bytes, 0);
	fixture_fill(run->second, size_bytes, 0);

	for (size_t step = 0; step < step_count; step++)
		queue_step(run, step);
	WAIT_FOR_CONTEXT();

	for (size_t step = 0; step < step_count; step++)
		if (!fixture_holds(workspace->results + step * size_bytes,
				   size_bytes, value_of(step)))
			return step % 2
				       ? "a read found a write that had been overwritten"
				       : "a read missed a write";
	int last = value_of(step_count - 1);
	return fixture_holds(run->first, size_bytes, last) &&
			       fixture_holds(run->second, size_bytes, last)
		       ? NULL
		       : "the last write was lost";
}

static void
require_sound(struct run run)
{
	if (run.trial.reader >= BY_KERNEL || run.trial.writer >= BY_KERNEL)
		copy_kernel_load(run.trial.reader == BY_DEPENDENT_KERNEL);
	const char *fault = find_fault(&run);
	if (!fault)
		return;
	run.second = run.first;
	fail_check(
		"%s when %s wrote %s and %s read them at the other address; %s",
		fault, operation_names[run.trial.writer],
		units_bytes(run.size_bytes).text,
		operation_names[run.trial.reader],
		find_fault(&run) ? "that fails at one address too"
				 : "at one address all is well");
}

static enum verdict
run_trials(const struct trial *trials, size_t trial_count)
{
	struct workspace workspace = open_workspace();
	for (size_t i = 0; i < 4 * trial_count; i++)
		require_sound((struct run){
			.workspace = &workspace,
			.trial = trials[i / 4],
			.first = workspace.addresses[i % 2],
			.second = workspace.addresses[!(i % 2)],
			.size_bytes = step_sizes[i / 2 % 2],
		});
	return card.facts.is_simulated && trials[0].writer >= BY_KERNEL
		       ? conclude(VERDICT_PASSED,
				  "with the simulator's test kernel")
		       : VERDICT_PASSED;
}

#define RUN_TRIALS(...)                                                        \
	run_trials((const struct trial[]){__VA_ARGS__},                        \
		   sizeof((const struct trial[]){__VA_ARGS__}) /               \
			   sizeof(struct trial))

enum verdict
views_copies(void)
{
	return RUN_TRIALS({BY_COPY, BY_COPY, 1}, {BY_COPY, BY_KERNEL, 1});
}

enum verdict
views_fills(void)
{
	return RUN_TRIALS({BY_FILL, BY_COPY, 1}, {BY_FILL, BY_KERNEL, 1});
}

enum verdict
views_kernels(void)
{
	return RUN_TRIALS({BY_KERNEL, BY_KERNEL, 1}, {BY_KERNEL, BY_COPY, 1});
}

enum verdict
views_two_streams(void)
{
	return RUN_TRIALS({BY_KERNEL, BY_KERNEL, 2}, {BY_COPY, BY_COPY, 2});
}

enum verdict
views_dependent_launches(void)
{
	return RUN_TRIALS({BY_DEPENDENT_KERNEL, BY_DEPENDENT_KERNEL, 1});
}

/* The pool drops a view while the job works on its pages at another address. */
enum verdict
views_unmapping(void)
{
	struct workspace workspace = open_workspace();
	CUstream stream = workspace.streams[0];
	size_t half_bytes = fixture_page_bytes() / 2;
	for (int i = 0; i < 2; i++) {
		CUdeviceptr gone = workspace.addresses[i];
		CUdeviceptr kept = workspace.addresses[!i];
		int earlier = value_of(2 * (size_t)i);
		int later = earlier + 1;
		fixture_fill(gone, 2 * half_bytes, earlier);
		fixture_slow_fill(stream, kept, half_bytes, later);
		MUST(cuMemUnmap, gone, fixture_page_bytes());
		MUST(cuStreamSynchronize, stream);
		if (!fixture_holds(kept, half_bytes, later) ||
		    !fixture_holds(kept + half_bytes, half_bytes, earlier))
			return conclude(
				VERDICT_FAILED,
				"unmapping one address changed the bytes at the other");
		map_at(&workspace, gone);
		if (!fixture_holds(gone, half_bytes, later))
			return conclude(
				VERDICT_FAILED,
				"an address that was mapped again missed a write");
	}
	return VERDICT_PASSED;
}

/* What the documentation leaves open, and only a card can answer. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/doctor/fixture.h"

#define SMALL_BYTES 4096
#define FORK_TIMEOUT_S 5

static const char *
yes_or_no(bool answer)
{
	return answer ? "yes" : "no";
}

static const char *
works(CUresult result)
{
	return result == CUDA_SUCCESS ? "works" : card_error_name(result);
}

/* The work is on other memory: a fault would be logged against the card. */
enum verdict
undocumented_unmapping_waits(void)
{
	CUstream stream = fixture_stream();
	CUdeviceptr block = fixture_block(SMALL_BYTES);
	CUdeviceptr start = fixture_reserve(1);
	MUST(cuMemMap, start, fixture_page_bytes(), 0, fixture_handle(1), 0);

	fixture_slow_fill(stream, block, SMALL_BYTES, 1);
	expect_result(
		fixture_set_access(start, fixture_page_bytes(), card.ordinal),
		CUDA_SUCCESS, "cuMemSetAccess");
	bool access_waits = !fixture_is_pending(stream);
	fixture_slow_fill(stream, block, SMALL_BYTES, 1);
	MUST(cuMemUnmap, start, fixture_page_bytes());
	return conclude(VERDICT_NOTED, "cuMemSetAccess: %s; cuMemUnmap: %s",
			yes_or_no(access_waits),
			yes_or_no(!fixture_is_pending(stream)));
}

enum page_call {
	CREATE,
	MAP,
	SET_ACCESS,
	UNMAP,
	RELEASE,
	PAGE_CALL_COUNT
};

struct page_trial {
	enum page_call call;
	CUdeviceptr start;
	CUmemGenericAllocationHandle page;
	CUresult result;
};

static void *
make_page_call(void *argument)
{
	struct page_trial *trial = argument;
	CUmemAllocationProp properties = card_page_properties();
	uint64_t size_bytes = fixture_page_bytes();
	MUST(cuCtxSetCurrent, card.context);
	if (trial->call == CREATE)
		trial->result = card.cuMemCreate(&trial->page, size_bytes,
						 &properties, 0);
	else if (trial->call == MAP)
		trial->result = card.cuMemMap(trial->start, size_bytes, 0,
					      trial->page, 0);
	else if (trial->call == SET_ACCESS)
		trial->result = fixture_set_access(trial->start, size_bytes,
						   card.ordinal);
	else if (trial->call == UNMAP)
		trial->result = card.cuMemUnmap(trial->start, size_bytes);
	else
		trial->result = card.cuMemRelease(trial->page);
	return NULL;
}

/* The call has been made when this returns, during the capture or after it. */
static const char *
try_beside_capture(struct page_trial *trial)
{
	CUstream stream = fixture_stream();
	MUST(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
	pthread_t thread;
	if (pthread_create(&thread, NULL, make_page_call, trial) != 0)
		fail_check("cannot start a thread");
	pthread_join(thread, NULL);
	CUgraph graph;
	bool survives = card.cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS;
	if (survives)
		MUST(cuGraphDestroy, graph);
	if (trial->result == CUDA_SUCCESS)
		return survives ? "legal" : "ruins it";

	make_page_call(trial);
	expect_result(trial->result, CUDA_SUCCESS,
		      "a VMM call after a capture");
	return "refused";
}

enum verdict
undocumented_vmm_in_capture(void)
{
	struct page_trial trial = {.start = fixture_reserve(1)};
	const char *answers[PAGE_CALL_COUNT];
	for (trial.call = CREATE; trial.call < PAGE_CALL_COUNT; trial.call++)
		answers[trial.call] = try_beside_capture(&trial);
	return conclude(
		VERDICT_NOTED,
		"create: %s; map: %s; set access: %s; unmap: %s; release: %s",
		answers[CREATE], answers[MAP], answers[SET_ACCESS],
		answers[UNMAP], answers[RELEASE]);
}

enum verdict
undocumented_fence_covers_peers(void)
{
	CUdeviceptr block = fixture_block(SMALL_BYTES);
	CUevent event = fixture_event();
	fixture_use_other_card();
	MUST(cuCtxEnablePeerAccess, card.context, 0);
	CUstream stream = fixture_stream();
	fixture_slow_fill(stream, block, SMALL_BYTES, 1);
	MUST(record_context, card.context, event);
	MUST(cuEventSynchronize, event);
	return conclude(VERDICT_NOTED, "%s",
			yes_or_no(!fixture_is_pending(stream)));
}

/* Each copy has the boundary at `middle` within its target. */
static enum verdict
copy_across(CUdeviceptr middle)
{
	CUdeviceptr source = fixture_block(SMALL_BYTES);
	CUdeviceptr target = middle - SMALL_BYTES / 2;
	CUDA_MEMCPY2D flat = {
		.srcMemoryType = CU_MEMORYTYPE_DEVICE,
		.srcDevice = source,
		.srcPitch = 512,
		.dstMemoryType = CU_MEMORYTYPE_DEVICE,
		.dstDevice = target,
		.dstPitch = 512,
		.WidthInBytes = 512,
		.Height = 8,
	};
	CUDA_MEMCPY3D deep = {
		.srcMemoryType = CU_MEMORYTYPE_DEVICE,
		.srcDevice = source,
		.srcPitch = 512,
		.srcHeight = 4,
		.dstMemoryType = CU_MEMORYTYPE_DEVICE,
		.dstDevice = target,
		.dstPitch = 512,
		.dstHeight = 4,
		.WidthInBytes = 512,
		.Height = 4,
		.Depth = 2,
	};

	const char *answers[3];
	for (int i = 0; i < 3; i++) {
		fixture_fill(source, SMALL_BYTES, i + 1);
		CUresult result =
			i == 0 ? card.cuMemcpyDtoD(target, source, SMALL_BYTES)
			: i == 1 ? card.cuMemcpy2D(&flat)
				 : card.cuMemcpy3D(&deep);
		answers[i] = works(result);
		if (result == CUDA_SUCCESS &&
		    !(fixture_holds(target, SMALL_BYTES / 2, i + 1) &&
		      fixture_holds(middle, SMALL_BYTES / 2, i + 1)))
			fail_check("a copy in %dD gave wrong bytes", i + 1);
	}
	return conclude(VERDICT_NOTED, "plain: %s; 2D: %s; 3D: %s", answers[0],
			answers[1], answers[2]);
}

enum verdict
undocumented_copies_across_pages(void)
{
	return copy_across(fixture_pages(2) + fixture_page_bytes());
}

enum verdict
undocumented_copies_across_reservations(void)
{
	CUdeviceptr last = fixture_pages(1);
	for (int i = 0; i < 8; i++) {
		CUdeviceptr next = fixture_pages(1);
		if (max_u64(last, next) - min_u64(last, next) ==
		    fixture_page_bytes())
			return copy_across(max_u64(last, next));
		last = next;
	}
	return conclude(VERDICT_SKIPPED,
			"the driver gave no two adjacent reservations");
}

enum verdict
undocumented_copies_without_access(void)
{
	CUdeviceptr pages = fixture_pages(1);
	fixture_fill(pages, SMALL_BYTES, 3);
	fixture_use_other_card();
	CUdeviceptr block = fixture_block(SMALL_BYTES);
	CUresult result = card.cuMemcpyDtoD(block, pages, SMALL_BYTES);
	if (result == CUDA_SUCCESS)
		result = card.cuCtxSynchronize();
	if (result == CUDA_SUCCESS && !fixture_holds(block, SMALL_BYTES, 3))
		return conclude(VERDICT_FAILED, "the copy gave wrong bytes");
	return conclude(VERDICT_NOTED, "a plain copy from mapped pages: %s",
			works(result));
}

enum verdict
undocumented_page_identity(void)
{
	CUdeviceptr start = fixture_pages(2);
	CUcontext context = NULL;
	CUresult result = card.cuPointerGetAttribute(
		&context, CU_POINTER_ATTRIBUTE_CONTEXT, start);
	const char *owner = result != CUDA_SUCCESS    ? card_error_name(result)
			    : !context                ? "none"
			    : context == card.context ? "the current one"
						      : "another";

	unsigned long long ids[2] = {0};
	result = CUDA_SUCCESS;
	for (int i = 0; i < 2 && result == CUDA_SUCCESS; i++)
		result = card.cuPointerGetAttribute(
			&ids[i], CU_POINTER_ATTRIBUTE_BUFFER_ID,
			start + i * fixture_page_bytes());
	return conclude(VERDICT_NOTED, "CONTEXT: %s; BUFFER_ID: %s", owner,
			result != CUDA_SUCCESS ? card_error_name(result)
			: ids[0] == ids[1]     ? "one for the reservation"
					       : "one for each mapping");
}

enum verdict
undocumented_prefix_mapping(void)
{
	CUdeviceptr start = fixture_reserve(1);
	return conclude(VERDICT_NOTED, "%s",
			works(card.cuMemMap(start, fixture_page_bytes(), 0,
					    fixture_handle(2), 0)));
}

enum verdict
undocumented_null_free(void)
{
	return conclude(VERDICT_NOTED, "%s", works(card.cuMemFree(0)));
}

enum verdict
undocumented_fork(void)
{
	int ends[2];
	if (pipe(ends) != 0)
		fail_check("cannot make a pipe");
	pid_t child = fork();
	if (child < 0)
		fail_check("cannot start a process");
	CUresult results[2];
	if (child == 0) {
		alarm(FORK_TIMEOUT_S);
		results[0] = card.cuMemAlloc(&(CUdeviceptr){0}, SMALL_BYTES);
		results[1] = card.cuInit(0);
		_exit(write(ends[1], results, sizeof(results)) < 0);
	}

	close(ends[1]);
	bool has_answered =
		read(ends[0], results, sizeof(results)) == sizeof(results);
	close(ends[0]);
	waitpid(child, NULL, 0);
	if (!has_answered)
		return conclude(VERDICT_NOTED, "the child hangs or crashes");
	return conclude(VERDICT_NOTED, "cuMemAlloc: %s; cuInit: %s",
			works(results[0]), works(results[1]));
}

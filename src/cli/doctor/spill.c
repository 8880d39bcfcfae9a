/*
 * A spill maps pages of host memory among the card's. A driver may crash as it
 * creates one, and a kernel may fault on it, so no job can try that safely.
 */
#include <string.h>

#include "cli/doctor/copy_kernel.h"
#include "cli/doctor/fixture.h"

/* `places` has a letter for each page: h for the host, and c for the card. */
static CUdeviceptr
map_pages(const char *places)
{
	uint64_t page_bytes = fixture_page_bytes();
	size_t count = strlen(places);
	CUdeviceptr start = fixture_reserve(count);
	for (size_t i = 0; i < count; i++)
		MUST(cuMemMap, start + i * page_bytes, page_bytes, 0,
		     places[i] == 'h' ? fixture_host_page() : fixture_handle(1),
		     0);
	expect_result(
		fixture_set_access(start, count * page_bytes, card.ordinal),
		CUDA_SUCCESS, "cuMemSetAccess");
	return start;
}

static void
copy(bool is_by_kernel, CUdeviceptr to, CUdeviceptr from, size_t size_bytes)
{
	if (is_by_kernel)
		copy_kernel_launch(false, NULL, to, from, size_bytes, 0);
	else
		MUST(cuMemcpyDtoDAsync, to, from, size_bytes, NULL);
	WAIT_FOR_CONTEXT();
}

static void
require(bool holds, const char *what, const char *did)
{
	if (!holds)
		fail_check("%s %s the wrong bytes", what, did);
}

/* Each operation covers all the pages at once. */
static void
use_pages(const char *places, bool is_by_kernel)
{
	const char *what = is_by_kernel ? "a kernel" : "a copy";
	size_t size_bytes = strlen(places) * fixture_page_bytes();
	CUdeviceptr pages = map_pages(places);
	CUdeviceptr block = fixture_block(size_bytes);

	fixture_fill(pages, size_bytes, 1);
	require(fixture_holds(pages, size_bytes, 1), "a fill", "wrote");
	fixture_fill(block, size_bytes, 2);
	copy(is_by_kernel, pages, block, size_bytes);
	require(fixture_holds(pages, size_bytes, 2), what, "wrote");
	fixture_fill(pages, size_bytes, 3);
	copy(is_by_kernel, block, pages, size_bytes);
	require(fixture_holds(block, size_bytes, 3), what, "read");
}

static enum verdict
pass_with_kernel(void)
{
	return card.facts.is_simulated
		       ? conclude(VERDICT_PASSED,
				  "with the simulator's test kernel")
		       : VERDICT_PASSED;
}

enum verdict
spill_copies(void)
{
	use_pages("hh", false);
	return VERDICT_PASSED;
}

enum verdict
spill_kernels(void)
{
	use_pages("hh", true);
	return pass_with_kernel();
}

/* The driver may choose how to copy by the first page alone. */
enum verdict
spill_mixed_ranges(void)
{
	for (int i = 0; i < 4; i++)
		use_pages(i % 2 ? "hch" : "chc", i >= 2);
	return pass_with_kernel();
}

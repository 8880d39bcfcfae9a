/* One handle at two addresses, on a sound card and on those that are not. */
#include "support.h"

#define OLD 1
#define NEW 2

enum operation {
	COPY,
	FILL,
	KERNEL,
	DEPENDENT,
	OPERATION_COUNT
};

static CUmemGenericAllocationHandle handle;
static CUdeviceptr aliases[2];
static CUdeviceptr source;
static CUdeviceptr result;
static CUstream stream;

static void
start_with_aliases(void)
{
	start("1G");
	handle = create(PAGE);
	for (int i = 0; i < 2; i++) {
		aliases[i] = reserve(PAGE);
		map(aliases[i], PAGE, handle);
	}
	source = allocate(PAGE);
	result = allocate(PAGE);
	stream = new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_HELD);
	OK(cuMemsetD8Async(source, NEW, PAGE, stream));
}

static void
launch_dependent(CUdeviceptr to, CUdeviceptr from)
{
	uint64_t size = PAGE;
	CUlaunchAttribute attribute = {
		.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
		.value.programmaticStreamSerializationAllowed = 1,
	};
	CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, stream, &attribute, 1};
	OK(cuLaunchKernelEx(&config, kernel(SIMGPU_COPY),
			    (void *[]){&to, &from, &size}, NULL));
}

static void
queue(enum operation operation, CUdeviceptr to, CUdeviceptr from)
{
	if (operation == COPY)
		OK(cuMemcpyDtoDAsync(to, from, PAGE, stream));
	else if (operation == FILL)
		OK(cuMemsetD8Async(to, NEW, PAGE, stream));
	else if (operation == KERNEL)
		OK(launch(kernel(SIMGPU_COPY), stream, to, from, PAGE));
	else
		launch_dependent(to, from);
}

/* What a read finds that follows a write in the stream, with no wait between.
 */
static int
read_after_write(enum operation writer, CUdeviceptr written,
		 enum operation reader, CUdeviceptr read)
{
	OK(cuMemsetD8Async(written, OLD, PAGE, stream));
	OK(cuStreamSynchronize(stream));
	queue(writer, written, source);
	queue(reader, result, read);
	OK(cuStreamSynchronize(stream));
	assert_int_equal(peek(read), NEW);
	assert_int_equal(peek(result), peek(result + PAGE - 1));
	return peek(result);
}

/* The argument has a bit for each operation whose writes the other alias
 * misses. */
static void
assert_stale_after(unsigned writers)
{
	start_with_aliases();
	for (enum operation writer = 0; writer < OPERATION_COUNT; writer++) {
		for (int i = 0; i < 4; i++) {
			enum operation reader = i / 2 ? KERNEL : COPY;
			CUdeviceptr written = aliases[i % 2];
			assert_int_equal(read_after_write(writer, written,
							  reader,
							  aliases[1 - i % 2]),
					 writers >> writer & 1 ? OLD : NEW);
			assert_int_equal(read_after_write(writer, written,
							  reader, written),
					 NEW);
		}
	}
}

static void
aliases_are_coherent_in_stream_order(void)
{
	assert_stale_after(0);
}

static void
a_bad_card_hides_copies_until_a_wait(void)
{
	setenv("SIMGPU_BAD_ALIASES", "copies", 1);
	assert_stale_after(1 << COPY);
}

static void
a_bad_card_hides_fills_and_dependent_launches(void)
{
	setenv("SIMGPU_BAD_ALIASES", "fills, Dependent", 1);
	assert_stale_after(1 << FILL | 1 << DEPENDENT);
}

static void
a_bad_card_hides_kernels(void)
{
	setenv("SIMGPU_BAD_ALIASES", "kernels", 1);
	assert_stale_after(1 << KERNEL | 1 << DEPENDENT);
}

static int
read_after_unmapping(void)
{
	start_with_aliases();
	queue(FILL, aliases[0], 0);
	OK(cuStreamSynchronize(stream));
	queue(COPY, result, aliases[1]);
	OK(cuMemUnmap(aliases[0], PAGE));
	OK(cuStreamSynchronize(stream));
	return peek(result);
}

static void
an_alias_outlives_the_other(void)
{
	assert_int_equal(read_after_unmapping(), NEW);
	uint64_t used_bytes = simgpu_used_bytes(0);
	OK(cuMemRelease(handle));
	assert_int_equal(simgpu_used_bytes(0), used_bytes);
	OK(cuMemUnmap(aliases[1], PAGE));
	assert_int_equal(simgpu_used_bytes(0), used_bytes - PAGE);
}

static void
a_bad_card_loses_the_bytes_at_an_unmapping(void)
{
	setenv("SIMGPU_BAD_ALIASES", "unmapping", 1);
	assert_int_equal(read_after_unmapping(), 0);
}

static void
each_alias_needs_its_own_access(void)
{
	start_with_aliases();
	CUdeviceptr third = reserve(PAGE);
	OK(cuMemMap(third, PAGE, 0, handle, 0));
	watch_stderr();
	CUresult answer = cuMemsetD8Async(third, NEW, PAGE, stream);
	assert_stderr_has("it has no access to");
	FAILS(answer, ILLEGAL_ADDRESS);
}

static void
a_driver_can_refuse_a_second_mapping(void)
{
	setenv("SIMGPU_DENY", "aliases", 1);
	start("1G");
	CUdeviceptr range = reserve(2 * PAGE);
	handle = create(PAGE);
	map(range, PAGE, handle);
	FAILS(cuMemMap(range + PAGE, PAGE, 0, handle, 0), NOT_SUPPORTED);
	OK(cuMemUnmap(range, PAGE));
	map(range + PAGE, PAGE, handle);
}

static void
an_unknown_fault_is_refused(void)
{
	setenv("SIMGPU_BAD_ALIASES", "copies,loads", 1);
	watch_stderr();
	CUresult answer = cuInit(0);
	assert_stderr_has("SIMGPU_BAD_ALIASES=copies,loads is not valid");
	FAILS(answer, INVALID_VALUE);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		ISOLATED(aliases_are_coherent_in_stream_order),
		ISOLATED(a_bad_card_hides_copies_until_a_wait),
		ISOLATED(a_bad_card_hides_fills_and_dependent_launches),
		ISOLATED(a_bad_card_hides_kernels),
		ISOLATED(an_alias_outlives_the_other),
		ISOLATED(a_bad_card_loses_the_bytes_at_an_unmapping),
		ISOLATED(each_alias_needs_its_own_access),
		ISOLATED(a_driver_can_refuse_a_second_mapping),
		ISOLATED(an_unknown_fault_is_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

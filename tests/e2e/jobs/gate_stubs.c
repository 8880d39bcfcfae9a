/* What a call keeps on its way through a stub. See napping.h. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <stdio.h>
#include <string.h>

#include "napping.h"
#include "simgpu/future_calls.h"

#define W(i) (UINT64_C(0x0101010101010101) * (i))

/* The symbols that loader/forwarder.c gives the echoing calls. */
__typeof__(cuFutureWords) linked_words __asm__("cuTensorMapEncodeIm2colWide")
	__attribute__((weak));
__typeof__(cuFutureFloats) linked_floats __asm__("cuTexRefSetMipmapLevelClamp")
	__attribute__((weak));
__typeof__(cuFutureBlocks) linked_blocks __asm__("cuMemAdvise_v2")
	__attribute__((weak));
__typeof__(cuFutureResult) linked_result __asm__("cuParamSetv")
	__attribute__((weak));

#define FIND(linked, name)                                                     \
	(strcmp(job_argument, "linked")                                        \
		 ? (__typeof__(&(linked)))napping_find(job_argument, name, "") \
		 : (linked))

static int
echo_words(void)
{
	uint64_t echo[15];
	OK(FIND(linked_words, "cuFutureWords")(
		echo, W(1), W(2), W(3), W(4), W(5), W(6), W(7), W(8), W(9),
		W(10), W(11), W(12), W(13), W(14), W(15)));
	for (int i = 0; i < 15; i++)
		EQUAL(echo[i], W(i + 1));
	return 0;
}

static int
echo_floats(void)
{
	double echo[10];
	OK(FIND(linked_floats, "cuFutureFloats")(
		echo, 0.5F, 1.5, 2.5F, 3.5, 4.5F, 5.5, 6.5F, 7.5, 8.5F, 9.5));
	for (int i = 0; i < 10; i++)
		CHECK(echo[i] == i + 0.5);
	return 0;
}

static int
echo_blocks(void)
{
	struct future_block blocks[2];
	struct future_block echo[2];
	for (int i = 0; i < 16; i++)
		blocks[i / 8].words[i % 8] = W(i + 1);
	OK(FIND(linked_blocks, "cuFutureBlocks")(echo, blocks[0], blocks[1]));
	return memcmp(echo, blocks, sizeof(echo));
}

static int
echo_result(void)
{
	struct future_block block = FIND(linked_result, "cuFutureResult")(W(3));
	for (int i = 0; i < 8; i++)
		EQUAL(block.words[i], W(3) + i);
	return 0;
}

static int (*const echoes[])(void) = {echo_words, echo_floats, echo_blocks,
				      echo_result};

/* The first call is also the thread's first, and the export's. */
JOB(arguments_survive_an_open_gate)
{
	for (int i = 0; i < 8; i++)
		OK(echoes[i % 4]());
}

JOB(arguments_survive_a_wake)
{
	napping_start();
	for (int i = 0; i < 4; i++)
		WAKES(echoes[i]());
	napping_finish();
}

static const void *wanted_frame;
static bool was_frame_seen;

static void
look_for_frame(void)
{
	void *frames[32];
	int count = backtrace(frames, 32);
	was_frame_seen = false;
	for (int i = 0; i < count; i++)
		was_frame_seen |= frames[i] == wanted_frame;
}

__attribute__((noinline)) static int
read_with_backtrace(void)
{
	__typeof__(cuFutureRead) *read_bytes =
		napping_find("dlsym", "cuFutureRead", "");
	uint8_t byte;
	wanted_frame = __builtin_return_address(0);
	OK(read_bytes(&byte, napping_block, 1, look_for_frame));
	return !was_frame_seen;
}

JOB(say_why_there_is_no_unwinder)
{
	if (!dlopen("libgcc_s.so.1", RTLD_NOW))
		puts(dlerror());
}

JOB(a_backtrace_passes_through_a_stub)
{
	napping_start();
	OK(read_with_backtrace());
	WAKES(read_with_backtrace());
}

static bool
is_ours(const void *function)
{
	Dl_info info;
	CHECK(dladdr(function, &info));
	return strstr(info.dli_fname, "libvrampool");
}

/* The argument is "on" or "off". */
JOB(only_a_waking_call_has_a_stub_and_only_with_the_gate_on)
{
	void *fill = napping_find("dlsym", "cuMemsetD8", "_v2");
	EQUAL(is_ours(fill), !strcmp(job_argument, "on"));
	EQUAL(napping_find("proc_address", "cuMemsetD8", ""), fill);
	EQUAL(napping_find("default", "cuMemsetD8", "_v2"), fill);
	CHECK(!is_ours(napping_find("dlsym", "cuStreamQuery", "_ptsz")));
	CHECK(!is_ours(napping_find("proc_address", "cuStreamQuery", "")));
}

/* The first call of an export has the driver's function to find. */
JOB(a_first_call_keeps_errno_and_a_pending_dlerror)
{
	CUdeviceptr block = (uintptr_t)job_malloc(MIB);
	CHECK(!dlsym(RTLD_DEFAULT, "no_such_symbol"));
	errno = EDOM;
	EQUAL(cuMemsetD16(block, 1, 0), CUDA_SUCCESS);
	EQUAL(errno, EDOM);
	CHECK(dlerror());
}

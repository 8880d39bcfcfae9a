#include "sampler.h"

#include <cerrno>
#include <csignal>
#include <cstring>
#include <ctime>
#include <dlfcn.h>
#include <execinfo.h>
#include <string_view>
#include <sys/syscall.h>
#include <unistd.h>

#include "support.h"

constexpr long INTERVAL_NS = 100000;
constexpr int MOST_SAMPLES = 16384;
constexpr int MOST_FRAMES = 10;
/* The handler and the kernel's return trampoline come first. */
constexpr int HANDLER_FRAMES = 2;

static void *samples[MOST_SAMPLES][MOST_FRAMES];
static volatile sig_atomic_t sample_count;
static timer_t timer;

static void
take_sample(int)
{
	if (sample_count < MOST_SAMPLES) {
		backtrace(samples[sample_count], MOST_FRAMES);
		sample_count = sample_count + 1;
	}
}

void
sampler_start()
{
	/* The first call loads the unwinder, which a handler must not do. */
	void *frame;
	backtrace(&frame, 1);
	signal(SIGPROF, take_sample);

	/* CPU-time timers fire only on the kernel's tick, which is too rare. */
	sigevent event = {};
	event.sigev_notify = SIGEV_THREAD_ID;
	event.sigev_signo = SIGPROF;
	event._sigev_un._tid = syscall(SYS_gettid);
	itimerspec period = {{0, INTERVAL_NS}, {0, INTERVAL_NS}};
	if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 ||
	    timer_settime(timer, 0, &period, nullptr) != 0)
		fail("starting the sampler", strerror(errno));
}

static bool
is_system_library(std::string_view name)
{
	for (const char *prefix : {"libc.so", "libpthread.so", "libstdc++.so",
				   "libgcc_s.so", "ld-linux", "linux-vdso"})
		if (name.starts_with(prefix))
			return true;
	return false;
}

/*
 * The innermost frame decides, as the runtime calls back into vrampool. Time in
 * the system's libraries belongs to whoever called them.
 */
static bool
is_in_cuda(void *const *frames)
{
	for (int i = HANDLER_FRAMES; i < MOST_FRAMES && frames[i]; i++) {
		Dl_info place;
		if (!dladdr(frames[i], &place))
			continue;
		std::string_view name = basename(place.dli_fname);
		if (!is_system_library(name))
			return name.starts_with("libcuda.so") ||
			       name.starts_with("libcudart.so");
	}
	return false;
}

double
sampler_stop()
{
	timer_delete(timer);
	if (sample_count == 0)
		fail("sampling", "the timer never fired");
	int in_cuda = 0;
	for (int i = 0; i < sample_count; i++)
		in_cuda += is_in_cuda(samples[i]);
	return double(in_cuda) / sample_count;
}

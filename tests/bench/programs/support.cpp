#include "support.h"

#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

#include "allocator.h"
#include "simgpu/simgpu.h"

using counter = uint64_t();

static counter *read_modelled_ns;
static counter *read_memory_calls;
static counter *read_wait_calls;
static uint64_t (*read_calls_of)(const char *name);
static uint64_t (*read_peak_used_bytes)(int device);
static decltype(&simgpu_set_pace) set_pace;
static cpu_set_t allowed_cpus;

void
fail(const char *what, const char *why)
{
	fprintf(stderr, "%s: %s\n", what, why);
	_exit(1);
}

void
finish(const std::vector<figure> &figures)
{
	const char *before = "{";
	for (const figure &each : figures) {
		printf("%s\"%s\": %.17g", before, each.name.c_str(),
		       each.value);
		before = ", ";
	}
	puts("}");
	_exit(fflush(stdout) != 0);
}

uint64_t
whole_number(const char *text)
{
	char *end;
	uint64_t number = strtoull(text, &end, 10);
	if (*end || number == 0)
		fail(text, "expected a whole number above 0");
	return number;
}

void
start()
{
	sched_getaffinity(0, sizeof(allowed_cpus), &allowed_cpus);
	check(cudaFree(nullptr), "starting CUDA");
	void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
	read_modelled_ns = (counter *)dlsym(driver, "simgpu_modelled_ns");
	read_memory_calls =
		(counter *)dlsym(driver, "simgpu_memory_call_count");
	read_wait_calls = (counter *)dlsym(driver, "simgpu_wait_call_count");
	read_calls_of =
		(decltype(read_calls_of))dlsym(driver, "simgpu_call_count");
	read_peak_used_bytes = (decltype(read_peak_used_bytes))dlsym(
		driver, "simgpu_peak_used_bytes");
	set_pace = (decltype(set_pace))dlsym(driver, "simgpu_set_pace");
	allocator_start();
}

cudaStream_t
new_stream()
{
	cudaStream_t stream;
	check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking),
	      "cudaStreamCreateWithFlags");
	return stream;
}

void
hold_stream(cudaStream_t stream)
{
	if (!set_pace)
		fail("holding a stream", "this needs the simulated GPU");
	set_pace(stream, SIMGPU_HELD);
}

void
pin_to_cpu(int nth)
{
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, &allowed_cpus) && nth-- == 0) {
			cpu_set_t one;
			CPU_ZERO(&one);
			CPU_SET(cpu, &one);
			sched_setaffinity(0, sizeof(one), &one);
			return;
		}
	}
}

static uint64_t
read_clock_ns(clockid_t clock)
{
	timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1000 * MILLISECOND_NS + now.tv_nsec;
}

uint64_t
wall_ns()
{
	return read_clock_ns(CLOCK_MONOTONIC);
}

uint64_t
thread_cpu_ns()
{
	return read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

bool
is_simulated()
{
	return read_modelled_ns != nullptr;
}

uint64_t
modelled_ns()
{
	return read_modelled_ns ? read_modelled_ns() : 0;
}

uint64_t
memory_calls()
{
	return read_memory_calls ? read_memory_calls() : 0;
}

uint64_t
wait_calls()
{
	return read_wait_calls ? read_wait_calls() : 0;
}

uint64_t
peak_used_bytes()
{
	return read_peak_used_bytes ? read_peak_used_bytes(0) : 0;
}

uint64_t
calls_of(const char *name)
{
	return read_calls_of ? read_calls_of(name) : 0;
}

/*
 * support.h: what the workloads and the allocators share. Each workload is a
 * program that prints its figures as one line of JSON, for bench.py.
 */
#pragma once

#include <cstdint>
#include <cuda_runtime_api.h>
#include <string>
#include <vector>

constexpr uint64_t KIB = 1024;
constexpr uint64_t MIB = 1024 * KIB;
constexpr uint64_t MILLISECOND_NS = 1000000;

[[noreturn]] void fail(const char *what, const char *why);

inline void
check(cudaError_t error, const char *call)
{
	if (error != cudaSuccess)
		fail(call, cudaGetErrorString(error));
}

/* False if the call ran out of memory. Other errors end the program. */
inline bool
fits(cudaError_t error, const char *call)
{
	if (error == cudaErrorMemoryAllocation)
		return false;
	check(error, call);
	return true;
}

struct figure {
	std::string name;
	double value;
};

/* Prints the figures and ends the program, without anyone's teardown. */
[[noreturn]] void finish(const std::vector<figure> &figures);

uint64_t whole_number(const char *text);

/* Gives device 0 a context, and starts the allocator. */
void start();

cudaStream_t new_stream();

/* Its work then runs only when it is waited for. This needs the simulator. */
void hold_stream(cudaStream_t stream);

/* Keeps this thread on the nth CPU that the process may use, if it exists. */
void pin_to_cpu(int nth);

uint64_t wall_ns();
uint64_t thread_cpu_ns();

bool is_simulated();

/* The simulator's counters. On a real card they stay at 0. */
uint64_t modelled_ns();
uint64_t memory_calls();
uint64_t wait_calls();
uint64_t peak_used_bytes();
uint64_t calls_of(const char *name); /* As simgpu_call_count() names it. */

/*
 * simgpu.h: the controls of the simulated GPU, exported by its libcuda.so.1.
 * docs/simulator.md lists the variables that configure it.
 */
#pragma once

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(default)

enum simgpu_pace {
	/* Queued work runs when something queries it or waits for it. */
	SIMGPU_LAZY,
	/* Queries say "not ready". Only a wait runs the work. */
	SIMGPU_HELD,
	/* Waits block too, until another thread changes the pace. */
	SIMGPU_STALLED,
	/* A thread of the driver runs the work, unasked. */
	SIMGPU_BACKGROUND,
};

/* Stream 0 is the current context's legacy stream. */
CUresult simgpu_set_pace(CUstream stream, enum simgpu_pace pace);

/* How a call has met the work of a stalled stream. */
enum simgpu_encounter {
	/* The call is one that may wait. It has not begun to. */
	SIMGPU_MAY_WAIT,
	/* A query has found that work in its way. */
	SIMGPU_POLLS,
	/* A wait has. It is told again whenever a pace is set. */
	SIMGPU_WAITS,
};

/*
 * It is called on the thread that makes `call`, under the driver's lock, and
 * must not call the driver. If it answers true to SIMGPU_WAITS, the next piece
 * of work runs in spite of the stall.
 */
typedef bool simgpu_watcher(enum simgpu_encounter encounter, const char *call,
			    CUstream stream);

/* NULL ends the watch. The driver must have been started. */
void simgpu_watch(simgpu_watcher *watcher);

/*
 * The test kernels, which every module and library has under these names. Each
 * argument has 64 bits. The grid does not matter.
 */

/* (address, size, seed): sets byte i to simgpu_pattern(seed, i). */
#define SIMGPU_WRITE "simgpu_write"
/* (address, size, amount): adds the amount to each byte. */
#define SIMGPU_ADD "simgpu_add"
/* (to, from, size): copies the bytes. */
#define SIMGPU_COPY "simgpu_copy"
/* (address, size, result): folds the bytes from 0, and stores 64 bits. */
#define SIMGPU_CHECKSUM "simgpu_checksum"
/* The same, but of the bytes behind the pointer that is stored at `address`. */
#define SIMGPU_FOLLOW "simgpu_follow"
/* (address, value): runs until the 32 bits at the address equal the value. */
#define SIMGPU_SPIN "simgpu_spin"

/* The period is prime, so that a page in the wrong place shows. */
static inline uint8_t
simgpu_pattern(uint64_t seed, uint64_t offset)
{
	return (uint8_t)((seed + offset) % 251);
}

static inline uint64_t
simgpu_checksum_step(uint64_t sum, uint8_t byte)
{
	return sum * UINT64_C(1099511628211) + byte + 1;
}

/*
 * Calls are named as cuGetProcAddress names them: "cuMemAlloc", without a
 * version or stream suffix. Counts are per process, over all threads. An
 * unknown name aborts, so that a typing error cannot pass a test.
 */
uint64_t simgpu_call_count(const char *name);

/* The calls so far that allocate, release, map, unmap or set access. */
uint64_t simgpu_memory_call_count(void);

/* The calls so far that may wait for queued work. */
uint64_t simgpu_wait_call_count(void);

/* Makes the nth call from now fail once with `error`. 0 cancels that. */
void simgpu_fail_call(const char *name, uint64_t nth, CUresult error);

/*
 * It is called before each call, on that call's thread and under no lock, so it
 * may call the driver. Any answer but CUDA_SUCCESS fails the call.
 */
typedef CUresult simgpu_interceptor(const char *call);

/* NULL ends it. */
void simgpu_intercept(simgpu_interceptor *interceptor);

/*
 * Fills device memory and waits, by no entry point that an interposer can see.
 * So might a function in one of the real driver's private tables.
 */
CUresult simgpu_fill_unseen(CUdeviceptr address, uint8_t value,
			    size_t size_bytes);

/* What this process's calls would have cost, by the cost model. */
uint64_t simgpu_modelled_ns(void);

/* Apart from that, how long its copies would have kept the bus busy. */
uint64_t simgpu_modelled_copy_ns(void);

/* The bytes in use on a device's card, by all processes; and their peak. */
uint64_t simgpu_used_bytes(int device);
uint64_t simgpu_peak_used_bytes(int device);

/* What this process has not given back, to find leaks. */
struct simgpu_objects {
	uint64_t allocations;
	uint64_t handles;
	uint64_t mappings;
	uint64_t reservations;
	uint64_t reserved_bytes;
	uint64_t events;
};

void simgpu_count_objects(struct simgpu_objects *objects);

/*
 * What the simulated NVML is built on. These number the cards as SIMGPU_CARDS
 * does, whatever is visible, and do not start the driver. The count is 0 after
 * a bad setting, and with SIMGPU_DENY=nvml.
 */
int simgpu_card_count(void);

struct simgpu_card {
	char uuid[48];
	uint64_t total_bytes;
	uint64_t used_bytes;
};

void simgpu_read_card(int card, struct simgpu_card *answer);

struct simgpu_user {
	int cursor;
	int pid;
	uint64_t used_bytes;
};

/* Gives each process that has memory on a card, then false. Start with 0s. */
bool simgpu_next_user(int card, struct simgpu_user *user);

#pragma GCC visibility pop

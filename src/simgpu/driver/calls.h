/*
 * calls.h: what happens around every driver call: counting, injected failure,
 * the common checks and the driver lock.
 *
 * That one lock guards all of the simulator's state unless a field says
 * otherwise, and every function expects it held unless its row in
 * entry_points.inc is ANYTIME or UNLOCKED. It is dropped while a wait blocks
 * and while a host function runs, so a pointer to an object that the job can
 * destroy does not survive running queued work.
 */
#pragma once

#include <cuda.h>
#include <stdatomic.h>
#include <stdio.h>

#include "../newer_types.h"
#include "../simgpu.h"
#include "base.h"

enum call_rule {
	ANYTIME = 1 << 0, /* Works before cuInit, and takes no lock. */
	UNLOCKED = 1 << 1,
	CONTEXT = 1 << 2,   /* Needs a usable current context. */
	UNSAFE = 1 << 3,    /* A stream capture may forbid it. */
	MEMORY = 1 << 4,    /* Counts in simgpu_memory_call_count(). */
	WAITS = 1 << 5,     /* Counts in simgpu_wait_call_count(). */
	VMM = 1 << 6,       /* SIMGPU_DENY=vmm refuses it. */
	POOLS = 1 << 7,     /* SIMGPU_DENY=pools refuses it. */
	VMM_WAITS = 1 << 8, /* As WAITS, with SIMGPU_VMM_WAITS. */
};

enum row {
#define ROW(form, name, suffix, ...) ROW_##name##suffix,
#include "../entry_points.inc"
#undef ROW
	ROW_COUNT
};

/* Rows may share a function. NOLINTBEGIN(readability-redundant-declaration) */
#define ROW(form, name, suffix, since, rules, function, ...)                   \
	CUresult function(__VA_ARGS__);
#include "../entry_points.inc"
#undef ROW
/* NOLINTEND(readability-redundant-declaration) */

struct row_facts {
	const char *name;
	int since;
	unsigned rules;
};

extern const struct row_facts call_rows[ROW_COUNT];

/* The calling thread's state, which needs no lock. */
struct caller {
	uint64_t id;
	enum row row;            /* The latest call. */
	bool per_thread_default; /* In this call, stream 0 is the thread's. */
	bool in_host_function;
	bool has_sought_counts;
	struct counts *counts; /* NULL while it has no table of its own. */
};

extern _Thread_local struct caller caller;

/* The same, in a form that the compiler does not ask the loader for again. */
static inline struct caller *
caller_self(void)
{
	struct caller *self = &caller;
	__asm__("" : "+r"(self));
	return self;
}

/* Not 0 before cuInit, in a forked child, and once any failure is injected. */
extern atomic_int call_obstacle_count __attribute__((visibility("hidden")));

/* call_leave() follows only a successful call_enter(). */
CUresult call_enter(enum row row, bool per_thread_default);
void call_leave(enum row row);

void driver_lock(void);
void driver_unlock(void);

/* Sleeps, without the lock, until driver_wake(). */
void driver_sleep(void);
void driver_wake(void);

/* The same, but not for long: the host or another process gives no notice. */
void driver_sleep_briefly(void);

/* Runs `start` at the first cuInit, and returns its result ever after. */
CUresult driver_start(CUresult (*start)(void));

/* False before cuInit, and in a child forked after it. Needs no lock. */
bool driver_is_ready(void);

/* What simgpu_count_objects() reports. */
extern struct simgpu_objects live_objects;

/* Writes the counts as the members of a JSON object. Needs no lock. */
void calls_write_counts(FILE *out);

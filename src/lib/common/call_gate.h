/*
 * call_gate.h: keeps the job's calls from the driver while live pages move.
 *
 * A call that may touch device memory is inside the gate from before it reaches
 * the driver until it returns. Each side announces itself and then reads the
 * other, so a call that finds the gate open is seen by whoever closes it.
 *
 * A thread that ends inside a call is let out. One that leaves by longjmp() or
 * an exception stays inside until it ends, which only keeps the job awake.
 */
#pragma once

/*
 * Each thread has a word on a cache line of its own, which only it writes. The
 * word holds the thread's depth, plus this much for each call that has left.
 */
#define CALL_GATE_LEFT 0x100000000

#ifndef __ASSEMBLER__

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* For intercept/stub_entry.S. A thread with no word must use the functions. */
extern _Thread_local _Atomic uint64_t *call_gate_word
	__attribute__((tls_model("initial-exec")));
extern atomic_bool call_gate_closed;

enum call_gate_mode {
	CALL_GATE_UNDECIDED,
	CALL_GATE_OFF,
	CALL_GATE_ON
};

extern _Atomic enum call_gate_mode call_gate_mode
	__attribute__((visibility("hidden")));
enum call_gate_mode call_gate_decide(void);

/* Whether sleep or spill is on. The first answer stands for good. */
static inline bool
call_gate_is_on(void)
{
	enum call_gate_mode mode =
		atomic_load_explicit(&call_gate_mode, memory_order_relaxed);
	return mode != CALL_GATE_OFF &&
	       (mode == CALL_GATE_ON || call_gate_decide() == CALL_GATE_ON);
}

/* Ends the process if the loaded settings need the gate, and it is off. */
void call_gate_check_settings(void);

/*
 * These are for the job's threads, and nest: a thread that is inside always
 * gets in again. After false there is nothing to undo.
 */
bool call_gate_try_enter(void);
void call_gate_enter_anyway(void);
void call_gate_leave(void);

/* Leaves as often as the thread has entered, and says how often that is. */
unsigned call_gate_leave_fully(void);

/* These two need the background lock. */
void call_gate_close(void);
void call_gate_open(void);

bool call_gate_is_closed(void);

/* Whether no other thread is inside. While the gate is closed, that lasts. */
bool call_gate_is_empty(void);

/* It changes when a call leaves. */
uint64_t call_gate_activity(void);

#endif

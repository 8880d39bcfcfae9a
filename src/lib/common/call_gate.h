/*
 * call_gate.h: keeps the job's calls from the driver while live pages move.
 *
 * A call that may touch device memory is inside the gate from before it reaches
 * the driver until it returns. Each side announces itself and then reads the
 * other, so a call that finds the gate open is seen by whoever closes it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether sleep or spill is on. The first answer stands for good. */
bool call_gate_is_on(void);

/*
 * These are for the job's threads, and nest: a thread that is inside always
 * gets in again. After false there is nothing to undo.
 */
bool call_gate_try_enter(void);
void call_gate_enter_anyway(void);
void call_gate_leave(void);

/* These two need the background lock. */
void call_gate_close(void);
void call_gate_open(void);

bool call_gate_is_closed(void);

/* Whether no other thread is inside. While the gate is closed, that lasts. */
bool call_gate_is_empty(void);

/* It changes when a call leaves. */
uint64_t call_gate_activity(void);

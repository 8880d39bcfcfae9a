/*
 * fork_gate.h: keeps fork() out of our calls into the dynamic loader.
 *
 * A child inherits the loader's list lock as it was, and would hang at its
 * first dlopen() or C++ exception if one of our threads had held it. Calls may
 * nest.
 */
#pragma once

void fork_gate_enter(void);
void fork_gate_leave(void);

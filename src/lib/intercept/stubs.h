/*
 * stubs.h: a stub passes a call of any signature through the gate. It can pass
 * on every argument register, and 128 bytes of arguments on the stack.
 */
#pragma once

#define STUB_COUNT 2048
#define STUB_BYTES 32

#ifndef __ASSEMBLER__

/*
 * The stub that calls `function`. A function keeps one stub for good, so a
 * patch on it catches every route. With the gate off, this is the function
 * itself.
 */
void *stubs_wrap(void *function);

#endif

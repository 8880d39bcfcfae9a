/*
 * The exports of the driver's functions, versioned as in entry.S. dlsym and
 * cuGetProcAddress give these same entries.
 *
 * UCX watches allocations by writing a jump of up to 20 bytes over an entry. It
 * can relocate only a few kinds of instruction, and landing pads are not among
 * them. None is needed, since no note marks the library for branch protection.
 */
	.text

	.macro export symbol
	.globl entry_\symbol, vrampool_entry_\symbol
	.hidden entry_\symbol
	.type entry_\symbol, %function
	.type vrampool_entry_\symbol, %function
	.p2align 5
entry_\symbol:
vrampool_entry_\symbol:
#if defined(__x86_64__)
	.rept 3
	mov $(0), %eax
	.endr
	jmp hook_\symbol
#else
	.rept 5
	mov x9, #0
	.endr
	b hook_\symbol
#endif
	.size vrampool_entry_\symbol, . - vrampool_entry_\symbol
	.symver vrampool_entry_\symbol, \symbol\()@VRAMPOOL_UNVERSIONED
	.endm

#define EXPORT_CUSTOM(symbol)
#define EXPORT_SERVE(symbol) export symbol;
#define EXPORT_ALLOCATE(symbol) export symbol;
#define HOOK(name, suffix, version, flavour, class, ...) EXPORT_##class(name##suffix)
#include "intercept/hooks.def"

#define RETRIED(name, suffix, ...) export name##suffix;
#include "intercept/retried.def"

	.section .note.GNU-stack, "", %progbits

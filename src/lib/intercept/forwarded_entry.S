/*
 * The exports of the driver's functions that have no hook, versioned as in
 * entry.S. Each jumps to its target, which its first call finds.
 */
#include "intercept/registers.inc"

	.macro export symbol
	.data
	.p2align 3
.Ltarget_\symbol:
	.quad .Lfirst_call_\symbol
	.section .rodata
.Lname_\symbol:
	.asciz "\symbol"

	.text
	.globl vrampool_entry_\symbol
	.type vrampool_entry_\symbol, %function
	.p2align 4
vrampool_entry_\symbol:
	LANDING
#if defined(__x86_64__)
	jmp *.Ltarget_\symbol(%rip)
.Lfirst_call_\symbol:
	lea .Lname_\symbol(%rip), %r10
	lea .Ltarget_\symbol(%rip), %r11
	jmp find_target
#else
	adrp x9, .Ltarget_\symbol
	add x9, x9, #:lo12:.Ltarget_\symbol
	ldar x16, [x9]
	br x16
.Lfirst_call_\symbol:
	adrp x10, .Lname_\symbol
	add x10, x10, #:lo12:.Lname_\symbol
	b find_target
#endif
	.size vrampool_entry_\symbol, . - vrampool_entry_\symbol
	.symver vrampool_entry_\symbol, \symbol\()@VRAMPOOL_UNVERSIONED
	.endm

#define EXPORT_HOOKED(symbol)
#define EXPORT_FORWARDED(symbol) export symbol
#define SYMBOL(symbol, way, effect) EXPORT_##way(symbol)
#include "intercept/driver_symbols.h"

	.type find_target, %function
	.p2align 4
find_target:
	.cfi_startproc
	begin_frame
#if defined(__x86_64__)
	sub $(SAVED_BYTES), %rsp
	save_registers
	mov %r10, %rdi
	mov %r11, %rsi
	call forwarded_find
	mov %rax, %r10
	restore_registers
	end_frame
	jmp *%r10
#else
	sub sp, sp, #SAVED_BYTES
	save_registers
	mov x0, x10
	mov x1, x9
	bl forwarded_find
	mov x16, x0
	restore_registers
	end_frame
	br x16
#endif
	.cfi_endproc
	.size find_target, . - find_target

	.section .note.GNU-stack, "", %progbits

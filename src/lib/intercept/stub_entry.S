/*
 * The stubs. Each begins like an entry of patchable.S, for UCX, and then gives
 * its number to pass_gate.
 *
 * pass_gate has to see the call return, so it copies the arguments on the stack
 * and calls. While the gate is open it does the work of call_gate_try_enter() and
 * call_gate_leave() itself, and so has no registers to save.
 */
#include "common/call_gate.h"
#include "intercept/registers.inc"
#include "intercept/stubs.h"

	.bss
	.globl stub_targets
	.hidden stub_targets
	.type stub_targets, %object
	.p2align 6
stub_targets:
	.zero 8 * STUB_COUNT
	.size stub_targets, . - stub_targets

	.text
	.globl stub_entries
	.hidden stub_entries
	.type stub_entries, %function
	.balign STUB_BYTES
stub_entries:
	.cfi_startproc
	.set .Lnumber, 0
	.rept STUB_COUNT
#if defined(__x86_64__)
	.rept 3
	mov $(0), %eax
	.endr
	mov $(.Lnumber), %r11d
	jmp pass_gate
#else
	.rept 5
	mov x9, #0
	.endr
	mov x9, #.Lnumber
	b pass_gate
#endif
	.balign STUB_BYTES
	.set .Lnumber, .Lnumber + 1
	.endr
	.cfi_endproc
	.size stub_entries, . - stub_entries

	.type pass_gate, %function
	.p2align 6
pass_gate:
	.cfi_startproc
	begin_frame
#if defined(__x86_64__)
	.macro find_word otherwise
	mov call_gate_word@gottpoff(%rip), %r10
	mov %fs:(%r10), %r10
	test %r10, %r10
	jz \otherwise
	.endm

	sub $(SAVED_BYTES), %rsp
	find_word .Lenter_in_c
	lock incq (%r10)
	cmpb $(0), call_gate_closed(%rip)
	jne .Lstep_back
.Linside:
	.irp i, 0, 1, 2, 3, 4, 5, 6, 7
	movups 16 + 16 * \i(%rbp), %xmm8
	movups %xmm8, 16 * \i(%rsp)
	.endr
	lea stub_targets(%rip), %r10
	call *(%r10, %r11, 8)
	find_word .Lleave_in_c
	movabs $(CALL_GATE_LEFT - 1), %r11
	add %r11, (%r10)
.Lreturn:
	.cfi_remember_state
	end_frame
	ret
	.cfi_restore_state

.Lstep_back:
	decq (%r10)
.Lenter_in_c:
	save_registers
	call gate_enter
	test %eax, %eax
	jnz .Lreturn
	restore_registers
	jmp .Linside

.Lleave_in_c:
	save_registers
	call call_gate_leave
	restore_registers
	jmp .Lreturn
#else
	.macro find_word otherwise
	mrs x10, tpidr_el0
	adrp x11, :gottprel:call_gate_word
	ldr x11, [x11, #:gottprel_lo12:call_gate_word]
	ldr x10, [x10, x11]
	cbz x10, \otherwise
	.endm

	sub sp, sp, #SAVED_BYTES
	find_word .Lenter_in_c
	ldr x11, [x10]
	add x12, x11, #1
	stlr x12, [x10] /* No later ldar can overtake it. */
	adrp x12, call_gate_closed
	add x12, x12, #:lo12:call_gate_closed
	ldarb w12, [x12]
	cbnz w12, .Lstep_back
.Linside:
	.irp i, 0, 1, 2, 3
	ldp q16, q17, [x29, #16 + 32 * \i]
	stp q16, q17, [sp, #32 * \i]
	.endr
	adrp x10, stub_targets
	add x10, x10, #:lo12:stub_targets
	ldr x10, [x10, x9, lsl #3]
	blr x10
	find_word .Lleave_in_c
	ldr x11, [x10]
	mov x12, #(CALL_GATE_LEFT - 1)
	add x11, x11, x12
	stlr x11, [x10]
.Lreturn:
	.cfi_remember_state
	end_frame
	ret
	.cfi_restore_state

.Lstep_back:
	stlr x11, [x10]
.Lenter_in_c:
	save_registers
	bl gate_enter
	cbnz w0, .Lreturn
	restore_registers
	b .Linside

.Lleave_in_c:
	save_registers
	bl call_gate_leave
	restore_registers
	b .Lreturn
#endif
	.cfi_endproc
	.size pass_gate, . - pass_gate

	.section .note.GNU-stack, "", %progbits

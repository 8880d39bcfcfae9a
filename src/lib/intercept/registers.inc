/*
 * registers.inc: lets assembly call C, and then go on with the job's arguments
 * or the driver's result. r11 and x9, which are ours to use, are kept too.
 */
/* clang-format off */

#if defined(__x86_64__)

#define LANDING endbr64

	.macro begin_frame
	push %rbp
	.cfi_def_cfa_offset 16
	.cfi_offset %rbp, -16
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
	.endm

	.macro end_frame
	leave
	.cfi_def_cfa %rsp, 8
	.cfi_restore %rbp
	.endm

/* The caller makes this much room at the top of the stack. */
#define SAVED_BYTES 192

	.macro save_registers
	.irp i, 0, 1, 2, 3, 4, 5, 6, 7
	movups %xmm\i, 16 * \i(%rsp)
	.endr
	mov %rdi, 128(%rsp)
	mov %rsi, 136(%rsp)
	mov %rdx, 144(%rsp)
	mov %rcx, 152(%rsp)
	mov %r8, 160(%rsp)
	mov %r9, 168(%rsp)
	mov %rax, 176(%rsp)
	mov %r11, 184(%rsp)
	.endm

	.macro restore_registers
	.irp i, 0, 1, 2, 3, 4, 5, 6, 7
	movups 16 * \i(%rsp), %xmm\i
	.endr
	mov 128(%rsp), %rdi
	mov 136(%rsp), %rsi
	mov 144(%rsp), %rdx
	mov 152(%rsp), %rcx
	mov 160(%rsp), %r8
	mov 168(%rsp), %r9
	mov 176(%rsp), %rax
	mov 184(%rsp), %r11
	.endm

#elif defined(__aarch64__)

#define LANDING hint 34 /* bti c */

	.macro begin_frame
	stp x29, x30, [sp, #-16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x29, -16
	.cfi_offset x30, -8
	mov x29, sp
	.cfi_def_cfa_register x29
	.endm

	.macro end_frame
	mov sp, x29
	.cfi_def_cfa_register sp
	ldp x29, x30, [sp], #16
	.cfi_restore x29
	.cfi_restore x30
	.cfi_def_cfa_offset 0
	.endm

#define SAVED_BYTES 208

	.macro move_registers instruction
	\instruction q0, q1, [sp]
	\instruction q2, q3, [sp, #32]
	\instruction q4, q5, [sp, #64]
	\instruction q6, q7, [sp, #96]
	\instruction x0, x1, [sp, #128]
	\instruction x2, x3, [sp, #144]
	\instruction x4, x5, [sp, #160]
	\instruction x6, x7, [sp, #176]
	\instruction x8, x9, [sp, #192]
	.endm

	.macro save_registers
	move_registers stp
	.endm

	.macro restore_registers
	move_registers ldp
	.endm

#else
#error "vrampool supports x86-64 and aarch64"
#endif

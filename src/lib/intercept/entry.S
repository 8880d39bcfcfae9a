/*
 * The library's exports. Each only jumps, so the function that it reaches sees
 * the job's own return address, at any optimisation level.
 */

#if defined(__x86_64__)
#define LANDING endbr64
#define JUMP jmp
#elif defined(__aarch64__)
#define LANDING hint 34 /* bti c */
#define JUMP b
#else
#error "vrampool supports x86-64 and aarch64"
#endif

	.text

/*
 * glibc's dlsym decides what RTLD_NEXT and RTLD_DEFAULT mean by its caller's
 * address, so it must be jumped to. dlsym_route() returns two words: an answer
 * of ours, or else the function to jump to. It has no version, because callers
 * import several.
 */
	.globl dlsym
	.type dlsym, %function
	.p2align 4
dlsym:
	.cfi_startproc
	LANDING
#if defined(__x86_64__)
	mov (%rsp), %rdx
	sub $24, %rsp
	.cfi_adjust_cfa_offset 24
	mov %rdi, (%rsp)
	mov %rsi, 8(%rsp)
	call dlsym_route
	mov (%rsp), %rdi
	mov 8(%rsp), %rsi
	add $24, %rsp
	.cfi_adjust_cfa_offset -24
	test %rdx, %rdx
	jz 1f
	jmp *%rdx
1:	ret
#else
	mov x2, x30
	stp x29, x30, [sp, #-32]!
	.cfi_def_cfa_offset 32
	.cfi_offset x29, -32
	.cfi_offset x30, -24
	mov x29, sp
	stp x0, x1, [sp, #16]
	bl dlsym_route
	mov x16, x1
	cbz x16, 1f
	ldp x0, x1, [sp, #16]
1:	ldp x29, x30, [sp], #32
	.cfi_restore x29
	.cfi_restore x30
	.cfi_def_cfa_offset 0
	cbz x16, 2f
	br x16
2:	ret
#endif
	.cfi_endproc
	.size dlsym, . - dlsym

/*
 * A non-default version catches programs that are linked to CUDA, and is hidden
 * from dlsym, so a program that probes for a driver does not find a fake one.
 */
	.macro export label, versioned, function
	.globl vrampool_entry_\label
	.type vrampool_entry_\label, %function
	.p2align 4
vrampool_entry_\label:
	LANDING
	JUMP \function
	.size vrampool_entry_\label, . - vrampool_entry_\label
	.symver vrampool_entry_\label, \versioned
	.endm

/* The driver's other functions are exported by patchable.S. */
#define EXPORT_CUSTOM(symbol) export symbol, symbol@VRAMPOOL_UNVERSIONED, hook_##symbol;
#define EXPORT_SERVE(symbol)
#define EXPORT_ALLOCATE(symbol)
#define HOOK(name, suffix, version, flavour, class, ...) EXPORT_##class(name##suffix)
#include "intercept/hooks.def"

#define NVML_HOOK(symbol, function) \
	export symbol, symbol@VRAMPOOL_UNVERSIONED, function
#include "intercept/nvml.def"

/* Two runtime majors can share a process; the version tells them apart. */
	.macro export_runtime name
	export any_\name, \name@VRAMPOOL_UNVERSIONED, runtime_any_\name
	export v11_\name, \name@libcudart.so.11.0, runtime_v11_\name
	export v12_\name, \name@libcudart.so.12, runtime_v12_\name
	export v13_\name, \name@libcudart.so.13, runtime_v13_\name
	.endm

#define RUNTIME(name, handler) export_runtime name
#include "intercept/runtime.def"

	.section .note.GNU-stack, "", %progbits

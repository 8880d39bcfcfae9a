/*
 * module.h: libraries, modules and their kernels. A library holds an image. A
 * module is a library that has been loaded into a context.
 */
#pragma once

#include "context.h"
#include "signature.h"

struct kernel {
	struct link link;
	CUkernel handle;
	struct library *library;
	struct list functions; /* One for each module that was asked for it. */
	struct signature own_signature;
	const struct signature *signature;
	char name[];
};

/*
 * Finds what a launch in `context` names: a function of that context, or a
 * library's kernel. The second may have to be loaded, and so fail for memory.
 */
CUresult module_find_kernel(CUfunction handle, struct context *context,
			    const struct kernel **found);

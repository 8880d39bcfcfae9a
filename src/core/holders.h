/* holders.h: which library is making the current call. */
#pragma once

#include "budget/usage.h"

/*
 * The job's return address, set by the outermost hook of an allocation and
 * cleared when it returns.
 */
extern _Thread_local const void *holders_caller
	__attribute__((tls_model("initial-exec")));

struct origin holders_origin(enum route route);

/* File names, by holder. An entry is set before its number is given out. */
extern char holders_names[HOLDER_LIMIT][HOLDER_NAME_BYTES];

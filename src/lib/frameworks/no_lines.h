/* no_lines.h: says, once for each reason, why POOL_STACKS names no lines. */
#pragma once

#include <stdbool.h>

void no_lines_check_mode(void);

/* Call once the last search for an interpreter is over. */
void no_lines_check_python(bool was_found);

/* Call from time to time. */
void no_lines_check_frameworks(void);

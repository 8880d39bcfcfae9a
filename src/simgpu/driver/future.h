/* future.h: finds the calls of ../future_calls.h, which have no rows. */
#pragma once

/* NULL for any other name. */
void *future_find(const char *name);

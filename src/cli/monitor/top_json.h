/* top_json.h: the rows of `vrampool top`, for scripts. */
#pragma once

#include <stdio.h>

#include "cli/logs/history.h"

void top_print_json(FILE *out, const struct process_device **all, size_t count);

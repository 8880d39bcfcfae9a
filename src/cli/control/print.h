/* print.h: says what a running job did with a request. */
#pragma once

#include "cli/control/target.h"

/* The figures go to stdout, and the reason for a failure to stderr. */
void control_print_text(enum control_verb verb, const struct target *target,
			const struct outcome *outcome);

void control_print_json(enum control_verb verb, const struct target *target,
			const struct outcome *outcome);

/* print.h: the doctor's report, on stdout. There is one outcome per check. */
#pragma once

#include "cli/doctor/checks.h"

/* The card as the driver shows it without the pool, or NULL if there is none.
 */
const struct card_facts *print_find_card(const struct outcome *outcomes);
size_t print_count(const struct outcome *outcomes, enum verdict verdict);

void print_text(const struct outcome *outcomes);
void print_json(const struct outcome *outcomes);

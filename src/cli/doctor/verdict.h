/* verdict.h: what the checks say of views and spill, and how jobs learn it. */
#pragma once

#include "cli/doctor/checks.h"

/*
 * Failed if one of the group's checks has, passed if all have that the card has
 * the features for, and otherwise skipped.
 */
enum verdict verdict_on(const char *group, const struct outcome *outcomes);

/*
 * Leaves or removes the files in the state folder that turn views or spill off
 * for this card and driver, and says so on stderr.
 */
void verdict_save(const struct outcome *outcomes,
		  const struct card_facts *card);

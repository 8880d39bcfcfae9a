/* verdict.h: what the checks say of views, and how jobs get to know it. */
#pragma once

#include "cli/doctor/checks.h"

/*
 * Failed if one of the views checks has, passed if all have that the card has
 * the features for, and otherwise skipped.
 */
enum verdict verdict_on_views(const struct outcome *outcomes);

/*
 * Leaves or removes the file in the state folder that turns views off for this
 * card and driver, and says so on stderr.
 */
void verdict_save(const struct outcome *outcomes,
		  const struct card_facts *card);

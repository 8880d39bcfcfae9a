/* environment.h: sets the frameworks' own variables, before they read them. */
#pragma once

#include "stats/snapshot.h"

/* Call while the process loads. A variable that the user has set is kept. */
void environment_prepare(void);

/* What a user can set to take a framework over, or NULL if nothing does. */
const char *environment_takeover_setting(enum framework framework);

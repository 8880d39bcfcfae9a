/* environment.h: sets the frameworks' own variables, before they read them. */
#pragma once

#include "stats/snapshot.h"

/* Call while the process loads. A variable that the user has set is kept. */
void environment_prepare(void);

enum allocator_chooser {
	CHOSEN_BY_USER,   /* We left its variable alone. */
	CHOSEN_BY_US,     /* In this process, or in one that started it. */
	CHOSEN_BY_SCRIPT, /* The job has since set the variable itself. */
};

/* Who chose TensorFlow's or JAX's allocator. For any other, it is the user. */
enum allocator_chooser environment_chooser(enum framework framework);

/* What a user can set to take a framework over, or NULL if nothing does. */
const char *environment_takeover_setting(enum framework framework);

/* environment.h: sets the frameworks' own variables, before they read them. */
#pragma once

#include "stats/snapshot.h"

#define PYTORCH_ORDERED_BACKEND "backend:cudaMallocAsync"

/* Call while the process loads. A variable that the user has set is kept. */
void environment_prepare(void);

enum allocator_chooser {
	CHOSEN_BY_USER,   /* We left its variable alone. */
	CHOSEN_BY_US,     /* In this process, or in one that started it. */
	CHOSEN_BY_SCRIPT, /* The job has since set the variable itself. */
};

/* Who chose a framework's allocator. */
enum allocator_chooser environment_chooser(enum framework framework);

/* These work only with a framework's own cache or arena. */
bool environment_wants_unified_memory(void);
bool environment_has_memory_saver(void);

/* What a user can set to take a framework over, or NULL if nothing does. */
const char *environment_takeover_setting(enum framework framework);

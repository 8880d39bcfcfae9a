/* environment.h: sets the frameworks' own variables, before they read them. */
#pragma once

/* Call while the process loads. A variable that the user has set is kept. */
void environment_prepare(void);

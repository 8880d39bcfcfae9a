/* background.h: the background thread, which defragments, gives back and
 * samples. */
#pragma once

/* Starts it, once. The process must be active. */
void background_start(void);

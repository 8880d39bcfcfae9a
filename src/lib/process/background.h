/* background.h: the background thread, which gives back, defragments and
 * samples. */
#pragma once

/* Starts it, once. The process must be active. */
void background_start(void);

/* Writes a sample to the log, from any thread. */
void background_log_sample(void);

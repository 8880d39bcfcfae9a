/* capture.h: follows a call that may begin or end a capture, or do neither. */
#pragma once

#include "driver/capture.h"

struct capture_watch {
	CUstream stream;
	struct capture *capture;
};

/* After true, make the call and end the watch. The driver says what it did. */
bool capture_watch_begin(struct capture_watch *watch, CUstream stream);
void capture_watch_end(const struct capture_watch *watch);

/* lines.h: the Python lines that hold a device's tensors. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct line_report {
	bool is_on;
	/* The line whose tensors have grown most, as "train.py:12", or NULL. */
	const char *leak_line;
};

enum line_moment {
	LINES_OF_RUN,
	LINES_OF_REFUSAL,
};

void lines_read(int device, enum line_moment moment,
		struct line_report *report);

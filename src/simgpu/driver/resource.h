/* resource.h: sets of multiprocessors, from which green contexts are made. */
#pragma once

#include "calls.h"

/* What a resource descriptor names. No call destroys one. */
struct descriptor {
	int device;
	unsigned multiprocessors;
};

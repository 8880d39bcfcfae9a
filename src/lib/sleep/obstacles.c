#include "sleep/obstacles.h"

#include <stdio.h>

#include "common/gate_bypass.h"
#include "driver/fence.h"

bool
obstacles_find(char *text, size_t capacity)
{
	if (gate_bypass_find(text, capacity))
		return true;
	if (fence_covers_contexts())
		return false;
	snprintf(
		text, capacity,
		"a driver before CUDA 12.5 cannot say whether the GPU is idle");
	return true;
}

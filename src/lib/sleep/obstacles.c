#include "sleep/obstacles.h"

#include <stdio.h>

#include "driver/fence.h"

bool
obstacles_find(char *text, size_t capacity)
{
	if (fence_covers_contexts())
		return false;
	snprintf(
		text, capacity,
		"a driver before CUDA 12.5 cannot say whether the GPU is idle");
	return true;
}

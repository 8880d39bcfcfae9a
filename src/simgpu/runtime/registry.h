/*
 * registry.h: the kernels that nvcc registers as a program loads. One library
 * stands for all of their images, and a context loads it at its first launch.
 */
#pragma once

#include "runtime.h"

/* Gives the current context's function for a host stub or a cudaKernel_t. */
int registry_find(const struct driver *cu, const void *stub,
		  CUfunction *function);

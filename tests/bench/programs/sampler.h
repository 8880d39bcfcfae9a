/*
 * sampler.h: finds what share of one thread's time is spent in CUDA's driver
 * and runtime, by sampling its stack. It needs no help from either side of the
 * call, so it treats every allocator alike.
 */
#pragma once

/* Starts to sample the calling thread. Once per process. */
void sampler_start();

/* Stops, and returns the share, from 0 to 1. */
double sampler_stop();

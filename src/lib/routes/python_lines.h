/*
 * python_lines.h: charges each of PyTorch's tensors to a line of Python. Call
 * these only if `settings.stacks` is set, and with no lock of ours.
 */
#pragma once

#include <stdint.h>

/* Call before a request, so that its refusal can name the line. */
void python_lines_prepare(void);

/* Call on the thread that asked for the tensor. */
void python_lines_add(int ordinal, uint64_t address, uint64_t size_bytes);

/* Call before another thread can get the address. */
void python_lines_remove(uint64_t address);

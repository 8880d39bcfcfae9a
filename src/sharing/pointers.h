/*
 * pointers.h: queries about a pooled block describe the caller's allocation,
 * not the chunk or the pages behind it.
 */
#pragma once

#include "pool/pool.h"

/* Whether pointers_correct() may change this attribute. */
bool pointers_is_corrected(CUpointer_attribute attribute);

/* Overwrites the driver's answer in `value` where it would mislead. */
void pointers_correct(int device, const struct pool_block *block,
		      CUpointer_attribute attribute, void *value);

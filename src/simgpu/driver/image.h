/*
 * image.h: what is read from a cubin or from PTX: the variables of a cubin, and
 * the parameters of the kernels. Any other image declares nothing.
 */
#pragma once

#include "signature.h"

struct symbol {
	struct symbol *next;
	uint64_t size;              /* Of a variable. */
	struct signature signature; /* Of a kernel. */
	char name[];
};

struct image {
	struct symbol *variables;
	struct symbol *kernels;
};

/* The result refers to nothing in `data`. */
struct image image_read(const void *data);
void image_free(struct image *image);

/* NULL if the list lacks it. */
const struct symbol *image_find(const struct symbol *list, const char *name);

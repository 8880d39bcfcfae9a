/* echo.c: the calls of future_calls.h that only give their arguments back. */
#include <string.h>

#include "../future_calls.h"

int
cuFutureWords(uint64_t *echo, uint64_t a, uint64_t b, uint64_t c, uint64_t d,
	      uint64_t e, uint64_t f, uint64_t g, uint64_t h, uint64_t i,
	      uint64_t j, uint64_t k, uint64_t l, uint64_t m, uint64_t n,
	      uint64_t o)
{
	uint64_t words[] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o};
	memcpy(echo, words, sizeof(words));
	return 0;
}

int
cuFutureFloats(double *echo, float a, double b, float c, double d, float e,
	       double f, float g, double h, float i, double j)
{
	double numbers[] = {a, b, c, d, e, f, g, h, i, j};
	memcpy(echo, numbers, sizeof(numbers));
	return 0;
}

int
cuFutureBlocks(struct future_block *echo, struct future_block a,
	       struct future_block b)
{
	echo[0] = a;
	echo[1] = b;
	return 0;
}

struct future_block
cuFutureResult(uint64_t first_word)
{
	struct future_block block;
	for (int i = 0; i < 8; i++)
		block.words[i] = first_word + (uint64_t)i;
	return block;
}

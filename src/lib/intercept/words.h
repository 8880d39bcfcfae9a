/*
 * words.h: passes on a call whose arguments are all integers or pointers,
 * without its type. On both architectures each takes one register or one word
 * of the stack, and a function ignores those that it does not expect.
 */
#pragma once

#include "driver/driver.h"

#define WORD_LIMIT 11

/* clang-format off */
/* WORDS_n(F) gives F(0) to F(n - 1). */
#define WORDS_1(F) F(0)
#define WORDS_2(F) WORDS_1(F), F(1)
#define WORDS_3(F) WORDS_2(F), F(2)
#define WORDS_4(F) WORDS_3(F), F(3)
#define WORDS_5(F) WORDS_4(F), F(4)
#define WORDS_6(F) WORDS_5(F), F(5)
#define WORDS_7(F) WORDS_6(F), F(6)
#define WORDS_8(F) WORDS_7(F), F(7)
#define WORDS_9(F) WORDS_8(F), F(8)
#define WORDS_10(F) WORDS_9(F), F(9)
#define WORDS_11(F) WORDS_10(F), F(10)

#define WORD_PARAMETER(index) uintptr_t word##index
#define WORD_ARGUMENT(index) word##index
#define WORD_STORED(index) call->words[index]
/* clang-format on */

struct word_call {
	void *function;
	uintptr_t words[WORD_LIMIT];
};

static inline CUresult
word_call_make(const struct word_call *call)
{
	CUresult (*function)(WORDS_11(WORD_PARAMETER)) = call->function;
	return function(WORDS_11(WORD_STORED));
}

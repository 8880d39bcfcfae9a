/* variadic.h: turns one list into both a parameter list and its arguments. */
#pragma once

/* EACH(m, x, y) is m(2, x), m(1, y). It takes up to 12 items. */
/* clang-format off */
#define EACH(m, ...) \
	EACH_PICK(__VA_ARGS__, EACH_12, EACH_11, EACH_10, EACH_9, EACH_8, EACH_7, \
		EACH_6, EACH_5, EACH_4, EACH_3, EACH_2, EACH_1, )(m, __VA_ARGS__)
/* clang-format on */
#define EACH_PICK(a, b, c, d, e, f, g, h, i, j, k, l, picked, ...) picked
#define EACH_1(m, x) m(1, x)
#define EACH_2(m, x, ...) m(2, x), EACH_1(m, __VA_ARGS__)
#define EACH_3(m, x, ...) m(3, x), EACH_2(m, __VA_ARGS__)
#define EACH_4(m, x, ...) m(4, x), EACH_3(m, __VA_ARGS__)
#define EACH_5(m, x, ...) m(5, x), EACH_4(m, __VA_ARGS__)
#define EACH_6(m, x, ...) m(6, x), EACH_5(m, __VA_ARGS__)
#define EACH_7(m, x, ...) m(7, x), EACH_6(m, __VA_ARGS__)
#define EACH_8(m, x, ...) m(8, x), EACH_7(m, __VA_ARGS__)
#define EACH_9(m, x, ...) m(9, x), EACH_8(m, __VA_ARGS__)
#define EACH_10(m, x, ...) m(10, x), EACH_9(m, __VA_ARGS__)
#define EACH_11(m, x, ...) m(11, x), EACH_10(m, __VA_ARGS__)
#define EACH_12(m, x, ...) m(12, x), EACH_11(m, __VA_ARGS__)

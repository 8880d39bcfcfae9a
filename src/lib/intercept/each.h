/* each.h: EACH(F, types...) gives F(type, name) for each, with its own name. */
#pragma once

/* clang-format off */
#define EACH(F, ...) NINTH(__VA_ARGS__, EACH8, EACH7, EACH6, EACH5, EACH4, EACH3, EACH2, EACH1,)(F, __VA_ARGS__)
#define NINTH(t1, t2, t3, t4, t5, t6, t7, t8, chosen, ...) chosen
#define EACH1(F, type) F(type, a1)
#define EACH2(F, type, ...) F(type, a2), EACH1(F, __VA_ARGS__)
#define EACH3(F, type, ...) F(type, a3), EACH2(F, __VA_ARGS__)
#define EACH4(F, type, ...) F(type, a4), EACH3(F, __VA_ARGS__)
#define EACH5(F, type, ...) F(type, a5), EACH4(F, __VA_ARGS__)
#define EACH6(F, type, ...) F(type, a6), EACH5(F, __VA_ARGS__)
#define EACH7(F, type, ...) F(type, a7), EACH6(F, __VA_ARGS__)
#define EACH8(F, type, ...) F(type, a8), EACH7(F, __VA_ARGS__)
/* clang-format on */

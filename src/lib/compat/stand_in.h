/* stand_in.h: a function that exists only for the linker to see its name. */
#pragma once

#define STAND_IN(name)                                                         \
	void stand_in_##name(void) __asm__(#name);                             \
	void stand_in_##name(void)                                             \
	{                                                                      \
		__builtin_trap();                                              \
	}

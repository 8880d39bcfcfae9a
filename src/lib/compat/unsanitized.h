/* unsanitized.h: marks a function that may run where a sanitizer cannot. */
#pragma once

#if defined(__clang__)
#define UNSANITIZED                                                            \
	__attribute__((disable_sanitizer_instrumentation,                      \
		       no_sanitize("address", "thread", "undefined")))
#else
#define UNSANITIZED                                                            \
	__attribute__((no_sanitize("address", "thread", "undefined")))
#endif

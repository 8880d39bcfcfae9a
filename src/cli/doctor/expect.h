/* expect.h: how a check states its outcome, which a worker then sends. */
#pragma once

#include "cli/doctor/card.h"
#include "cli/util/cli.h"

/* Writes the outcome to stdout, and starts the next check's afresh. */
void send_outcome(enum verdict verdict, bool is_last);

/* Sets the outcome's detail, and returns `verdict`. */
enum verdict conclude(enum verdict verdict, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Fails the check and ends the process, whose state is now in doubt. */
_Noreturn void fail_check(const char *format, ...)
	__attribute__((format(printf, 1, 2)));

void expect_result(CUresult result, CUresult expected, const char *call);
void note_latency(const struct latency *latency);

#define EXPECT(expected, function, ...)                                        \
	expect_result(card.function(__VA_ARGS__), expected, #function)
#define MUST(function, ...)                                                    \
	expect_result(card.function(__VA_ARGS__), CUDA_SUCCESS, #function)
#define WAIT_FOR_CONTEXT()                                                     \
	expect_result(card.cuCtxSynchronize(), CUDA_SUCCESS, "cuCtxSynchronize")

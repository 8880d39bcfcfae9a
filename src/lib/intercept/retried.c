/* The hooks of retried.def. Launches are among them, so success costs little.
 */
#include "base/elf.h"
#include "driver/capture.h"
#include "intercept/gate.h"
#include "intercept/hooks.h"
#include "intercept/words.h"
#include "routes/room.h"

struct target {
	void *_Atomic function; /* NULL until the first call. */
	const char *symbol;
};

__attribute__((cold, noinline)) static void *
resolve(struct target *target)
{
	if (hook_enter() == HOOK_NO_DRIVER)
		return driver_stand_in();
	void *function = elf_symbol(DRIVER_SONAME, target->symbol);
	target->function = function ? function : driver_stand_in();
	return target->function;
}

__attribute__((cold, noinline)) static CUresult
try_again(const struct word_call *call)
{
	CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
	if (hook_enter() != HOOK_SERVE)
		return result;
	struct room room = {0};
	while (room_after(&room, result))
		result = word_call_make(call);
	/* The first failure has ruined a capture, and is the one to tell. */
	return result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
		       ? CUDA_ERROR_OUT_OF_MEMORY
		       : result;
}

/* clang-format off */
#define CLASS_PLAIN (void)0
#define CLASS_GRAPH capture_graph_count++

#define DEFINE(hook, name, wakes, before, WORDS) \
	CUresult hook(WORDS(WORD_PARAMETER)); \
	CUresult hook(WORDS(WORD_PARAMETER)) { \
		static struct target target = {.symbol = (name)}; \
		__typeof__(hook) *function = target.function; \
		if (!function) \
			function = resolve(&target); \
		GATE_PASS(wakes); \
		before; \
		CUresult result = function(WORDS(WORD_ARGUMENT)); \
		if (result != CUDA_ERROR_OUT_OF_MEMORY) \
			return result; \
		return try_again(&(struct word_call){target.function, {WORDS(WORD_ARGUMENT)}}); \
	}

#define RETRIED(name, suffix, version, flavour, class, count) \
	DEFINE(hook_##name##suffix, #name #suffix, GATE_WAKES_##name##suffix, CLASS_##class, WORDS_##count)
#include "intercept/retried.def"
/* clang-format on */

/* All that these assume of such a call is that its stream comes first. */
#include "intercept/unknown_capture.h"

#include <string.h>

#include "intercept/hooks.h"
#include "intercept/words.h"
#include "routes/capture.h"

#define SLOT_COUNT 16

/* Odd slots are for the per-thread flavour. A slot is filled once. */
static void *_Atomic reals[SLOT_COUNT];

bool
unknown_capture_is_named(const char *name)
{
	return !strncmp(name, "cuStreamBegin", strlen("cuStreamBegin")) ||
	       !strncmp(name, "cuStreamEnd", strlen("cuStreamEnd"));
}

static CUresult
pass_on(int slot, const struct word_call *call)
{
	CUstream stream = (CUstream)call->words[0];
	if (!stream && slot % 2)
		stream = CU_STREAM_PER_THREAD;
	struct capture_watch watch;
	if (hook_enter() != HOOK_SERVE || !capture_watch_begin(&watch, stream))
		return word_call_make(call);
	CUresult result = word_call_make(call);
	capture_watch_end(&watch);
	return result;
}

/* clang-format off */
#define SLOTS(F) F(0) F(1) F(2) F(3) F(4) F(5) F(6) F(7) F(8) F(9) F(10) F(11) F(12) F(13) F(14) F(15)
#define DEFINE(slot) \
	static CUresult hook_##slot(WORDS_11(WORD_PARAMETER)) { \
		return pass_on(slot, &(struct word_call){reals[slot], {WORDS_11(WORD_ARGUMENT)}}); \
	}
#define ADDRESS(slot) (void *)hook_##slot,
SLOTS(DEFINE)
static void *const hooks[SLOT_COUNT] = {SLOTS(ADDRESS)};
/* clang-format on */

void *
unknown_capture_wrap(void *real, bool is_per_thread)
{
	for (int slot = is_per_thread; slot < SLOT_COUNT; slot += 2) {
		void *found = NULL;
		if (atomic_compare_exchange_strong(&reals[slot], &found,
						   real) ||
		    found == real)
			return hooks[slot];
	}
	hook_note_unknown_abi("stream capture", true);
	return real;
}

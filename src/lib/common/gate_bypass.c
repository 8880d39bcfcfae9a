#include "common/gate_bypass.h"

#include <stdatomic.h>
#include <stdio.h>

static atomic_flag is_claimed = ATOMIC_FLAG_INIT;
static atomic_bool is_noted; /* The next two are constant from then on. */
static enum bypass_kind noted_kind;
static char noted_subject[64];

void
gate_bypass_note(enum bypass_kind kind, const char *subject)
{
	if (atomic_flag_test_and_set(&is_claimed))
		return;
	noted_kind = kind;
	snprintf(noted_subject, sizeof(noted_subject), "%s",
		 subject ? subject : "");
	is_noted = true;
}

static void
describe_note(char *text, size_t capacity)
{
	static const char *const clauses[] = {
		[BYPASS_NO_STUB] =
			"the job uses more driver functions than vrampool can watch",
		[BYPASS_UNKNOWN_ABI] =
			" has a form that is newer than this vrampool",
		[BYPASS_INTERPOSER] = " also intercepts the job's calls",
		[BYPASS_RUNTIME] =
			"the CUDA runtime reaches the driver unseen"};
	snprintf(text, capacity, "%s%s", noted_subject, clauses[noted_kind]);
}

bool
gate_bypass_find(char *text, size_t capacity)
{
	if (!is_noted)
		return false;
	describe_note(text, capacity);
	return true;
}

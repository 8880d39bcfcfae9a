#include "common/gate_bypass.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/elf.h"
#include "driver/driver.h"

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

/*
 * An import that is bound lazily may not have been used yet. So a passive one
 * that leads past us counts too, and so does any that we have no export for.
 */
static bool
leads_past_us(const struct elf_import *import)
{
	const char *name = import->name;
	if (name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' &&
	    name[2] <= 'Z') {
		void *real = elf_symbol(DRIVER_SONAME, name);
		return real && (import->target == real ||
				!elf_exports(&is_noted, name));
	}
	/* Many libraries use dlsym, but few of them to find the driver. */
	return name[0] == 'd' && strcmp(name, "dlsym") == 0 &&
	       (import->target == elf_symbol("libc.so.6", name) ||
		import->target == elf_symbol("libdl.so.2", name)) &&
	       import->target && elf_holds_text(import->place, "libcuda.so");
}

struct clause {
	char *text;
	size_t capacity;
};

static bool
describe_if_past_us(const struct elf_import *import, void *argument)
{
	if (!leads_past_us(import) ||
	    strcmp(import->soname, DRIVER_SONAME) == 0)
		return false;
	const struct clause *clause = argument;
	char library[64];
	elf_file_name(import->place, library, sizeof(library));
	snprintf(clause->text, clause->capacity,
		 "%s can reach the driver unseen, by %s", library,
		 import->name);
	return true;
}

bool
gate_bypass_find(char *text, size_t capacity)
{
	if (!is_noted)
		return elf_find_import(describe_if_past_us,
				       &(struct clause){text, capacity});
	describe_note(text, capacity);
	return true;
}

#include "frameworks/environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/elf.h"
#include "base/options.h"
#include "base/parse.h"
#include "common/config.h"

/* The variables that select the stream-ordered allocators. */
static struct allocator_switch {
	const char *variable;
	const char *value;
	/* Tells a child that the value is ours, and not the user's. */
	const char *marker;
	/* "variable=value". It is in the environment itself, not as a copy. */
	char entry[64];
} switches[FRAMEWORK_COUNT] = {
	/*
	 * PYTORCH_CUDA_ALLOC_CONF would hide a script's own setting under the
	 * newer name. This way, the script wins under either.
	 */
	[FRAMEWORK_PYTORCH] = {.variable = "PYTORCH_ALLOC_CONF",
			       .value = PYTORCH_ORDERED_BACKEND,
			       .marker = "VRAMPOOL_SWITCHED_PYTORCH"},
	[FRAMEWORK_TENSORFLOW] = {.variable = "TF_GPU_ALLOCATOR",
				  .value = "cuda_malloc_async",
				  .marker = "VRAMPOOL_SWITCHED_TENSORFLOW"},
	[FRAMEWORK_JAX] = {.variable = "XLA_PYTHON_CLIENT_ALLOCATOR",
			   .value = "cuda_async",
			   .marker = "VRAMPOOL_SWITCHED_JAX"},
};

static bool
is_set(const char *variable)
{
	const char *text = getenv(variable);
	return text && *text;
}

static bool
is_set_to(const char *variable, const char *const *words, int wanted)
{
	const char *text = getenv(variable);
	int index;
	return text && parse_word(text, words, &index) && index == wanted;
}

static void
set_unless_set(const char *variable, const char *value)
{
	if (!is_set(variable))
		setenv(variable, value, 1);
}

/* A script that sets the same value replaces our entry, and so is noticed. */
static void
put_entry(struct allocator_switch *choice)
{
	snprintf(choice->entry, sizeof(choice->entry), "%s=%s",
		 choice->variable, choice->value);
	putenv(choice->entry);
}

bool
environment_wants_unified_memory(void)
{
	const char *text = getenv("TF_FORCE_UNIFIED_MEMORY");
	bool is_unified = false;
	return text && parse_flag(text, &is_unified) && is_unified;
}

/* It can pause only what PyTorch's own cache has had from its allocator. */
bool
environment_has_memory_saver(void)
{
	return elf_symbol_after(switches, "tms_pause") ||
	       elf_startup_symbol("tms_pause");
}

static bool
may_switch(enum framework framework)
{
	if (config_is_disabled())
		return false;
	if (framework == FRAMEWORK_PYTORCH)
		return !is_set("PYTORCH_CUDA_ALLOC_CONF") &&
		       !environment_has_memory_saver();
	return !environment_wants_unified_memory();
}

static void
switch_unless_set(enum framework framework)
{
	struct allocator_switch *choice = &switches[framework];
	if (is_set(choice->variable) || !may_switch(framework))
		return;
	put_entry(choice);
	setenv(choice->marker, "1", 1);
}

/* A parent's choice is taken back where it would override this process's. */
static void
inherit_switch(enum framework framework)
{
	struct allocator_switch *choice = &switches[framework];
	const char *text = choice->variable ? getenv(choice->variable) : NULL;
	if (!text || strcmp(text, choice->value) != 0 ||
	    !is_set(choice->marker))
		return;
	if (may_switch(framework)) {
		put_entry(choice);
	} else {
		unsetenv(choice->variable);
		unsetenv(choice->marker);
	}
}

static void
take_over(void)
{
	switch_unless_set(FRAMEWORK_PYTORCH);
	switch_unless_set(FRAMEWORK_TENSORFLOW);
	switch_unless_set(FRAMEWORK_JAX);
	set_unless_set("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
}

/* A job that asks for native memory keeps its arena. */
static bool
may_switch_arenas(void)
{
	return !is_set_to("POOL_FRAMEWORK", framework_mode_names,
			  MODE_COOPERATE) &&
	       !is_set_to("POOL_BACKING", backing_names, BACKING_DRIVER) &&
	       !is_set_to("POOL_BACKING", backing_names, BACKING_NONE);
}

void
environment_prepare(void)
{
	for (enum framework i = 0; i < FRAMEWORK_COUNT; i++)
		inherit_switch(i);
	if (config_is_disabled())
		return;
	if (is_set_to("POOL_FRAMEWORK", framework_mode_names, MODE_IGNORE))
		return;
	if (is_set_to("POOL_FRAMEWORK", framework_mode_names, MODE_TAKEOVER))
		take_over();
	bool is_elastic =
		is_set_to("GROWTH_MODE", growth_mode_names, GROWTH_ELASTIC) ||
		(!is_set("GROWTH_MODE") && config_moves_live_pages());
	if (is_elastic && may_switch_arenas()) {
		/* Both map their arenas themselves, so we cannot page those. */
		switch_unless_set(FRAMEWORK_TENSORFLOW);
		switch_unless_set(FRAMEWORK_JAX);
	}
	/* Both take most of the card at start-up, unless told not to. */
	if (is_elastic ||
	    is_set_to("GROWTH_MODE", growth_mode_names, GROWTH_AUTO)) {
		set_unless_set("TF_FORCE_GPU_ALLOW_GROWTH", "true");
		set_unless_set("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
	}
}

enum allocator_chooser
environment_chooser(enum framework framework)
{
	if (framework == FRAMEWORK_NONE || !*switches[framework].entry)
		return CHOSEN_BY_USER;
	const struct allocator_switch *choice = &switches[framework];
	const char *ours = choice->entry + strlen(choice->variable) + 1;
	return getenv(choice->variable) == ours ? CHOSEN_BY_US
						: CHOSEN_BY_SCRIPT;
}

const char *
environment_takeover_setting(enum framework framework)
{
	static const char *const texts[FRAMEWORK_COUNT] = {
		/* Every version of PyTorch knows this name. */
		[FRAMEWORK_PYTORCH] =
			"PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync",
		[FRAMEWORK_TENSORFLOW] = "TF_GPU_ALLOCATOR=cuda_malloc_async",
		[FRAMEWORK_JAX] = "XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async",
	};
	return texts[framework];
}

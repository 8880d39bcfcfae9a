#include "frameworks/environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "base/parse.h"

/* The variables that select the stream-ordered allocators with no limit. */
static struct allocator_switch {
	const char *variable;
	const char *value;
	/* Tells a child that the value is ours, and not the user's. */
	const char *marker;
	/* "variable=value". It is in the environment itself, not as a copy. */
	char entry[64];
} switches[FRAMEWORK_COUNT] = {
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

static void
switch_unless_set(struct allocator_switch *choice)
{
	if (is_set(choice->variable))
		return;
	put_entry(choice);
	setenv(choice->marker, "1", 1);
}

static void
inherit_switch(struct allocator_switch *choice)
{
	const char *text = getenv(choice->variable);
	if (text && strcmp(text, choice->value) == 0 && is_set(choice->marker))
		put_entry(choice);
}

static void
take_over(void)
{
	/*
	 * PYTORCH_CUDA_ALLOC_CONF would hide a script's own setting under the
	 * newer name. This way, the script wins under either.
	 */
	if (!is_set("PYTORCH_CUDA_ALLOC_CONF"))
		set_unless_set("PYTORCH_ALLOC_CONF", "backend:cudaMallocAsync");
	switch_unless_set(&switches[FRAMEWORK_TENSORFLOW]);
	switch_unless_set(&switches[FRAMEWORK_JAX]);
	set_unless_set("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
}

/*
 * A job that asks for native memory keeps its arena. So does one that asks for
 * unified memory, which only the arena can use.
 */
static bool
may_switch_arenas(void)
{
	const char *unified = getenv("TF_FORCE_UNIFIED_MEMORY");
	bool is_unified = false;
	if (unified)
		parse_flag(unified, &is_unified);
	return !is_unified &&
	       !is_set_to("POOL_FRAMEWORK", framework_mode_names,
			  MODE_COOPERATE) &&
	       !is_set_to("POOL_BACKING", backing_names, BACKING_DRIVER) &&
	       !is_set_to("POOL_BACKING", backing_names, BACKING_NONE);
}

void
environment_prepare(void)
{
	inherit_switch(&switches[FRAMEWORK_TENSORFLOW]);
	inherit_switch(&switches[FRAMEWORK_JAX]);
	if (is_set_to("POOL_FRAMEWORK", framework_mode_names, MODE_IGNORE))
		return;
	if (is_set_to("POOL_FRAMEWORK", framework_mode_names, MODE_TAKEOVER))
		take_over();
	bool is_elastic =
		is_set_to("GROWTH_MODE", growth_mode_names, GROWTH_ELASTIC);
	if (is_elastic && may_switch_arenas()) {
		/* Both map their arenas themselves, so we cannot page those. */
		switch_unless_set(&switches[FRAMEWORK_TENSORFLOW]);
		switch_unless_set(&switches[FRAMEWORK_JAX]);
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
	static const char *const settings[FRAMEWORK_COUNT] = {
		/* Every version of PyTorch knows this name. */
		[FRAMEWORK_PYTORCH] =
			"PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync",
		[FRAMEWORK_TENSORFLOW] = "TF_GPU_ALLOCATOR=cuda_malloc_async",
		[FRAMEWORK_JAX] = "XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async",
	};
	return settings[framework];
}

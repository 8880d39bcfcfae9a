#include "frameworks/environment.h"

#include <stdlib.h>

#include "base/options.h"
#include "base/parse.h"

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
	const char *text = getenv(variable);
	if (!text || !*text)
		setenv(variable, value, 1);
}

static void
choose_stream_order(void)
{
	/*
	 * PYTORCH_CUDA_ALLOC_CONF would hide a script's own setting under the
	 * newer name. This way, the script wins under either.
	 */
	const char *older = getenv("PYTORCH_CUDA_ALLOC_CONF");
	if (!older || !*older)
		set_unless_set("PYTORCH_ALLOC_CONF", "backend:cudaMallocAsync");
	set_unless_set("TF_GPU_ALLOCATOR", "cuda_malloc_async");
	set_unless_set("XLA_PYTHON_CLIENT_ALLOCATOR", "cuda_async");
	set_unless_set("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
}

void
environment_prepare(void)
{
	if (is_set_to("POOL_FRAMEWORK", framework_mode_names, MODE_IGNORE))
		return;
	if (is_set_to("POOL_FRAMEWORK", framework_mode_names, MODE_TAKEOVER))
		choose_stream_order();
	/* Both take most of the card at start-up, unless told not to. */
	if (is_set_to("GROWTH_MODE", growth_mode_names, GROWTH_AUTO)) {
		set_unless_set("TF_FORCE_GPU_ALLOW_GROWTH", "true");
		set_unless_set("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
	}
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

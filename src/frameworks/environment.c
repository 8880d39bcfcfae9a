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

void
environment_prepare(void)
{
	/* Both take most of the card at start-up unless they are told not to.
	 */
	if (is_set_to("GROWTH_MODE", growth_mode_names, GROWTH_AUTO)) {
		setenv("TF_FORCE_GPU_ALLOW_GROWTH", "true", 0);
		setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false", 0);
	}
}

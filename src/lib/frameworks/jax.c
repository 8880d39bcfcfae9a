/* jax.c: JAX shows its live and held bytes, but not its arena's inside. */
#include <stdlib.h>
#include <string.h>

#include "frameworks/adapter.h"
#include "frameworks/arena_wait.h"
#include "frameworks/own_limit.h"

static struct object *
statistics_of(int device)
{
	struct object *bridge = python_module("jax._src.xla_bridge");
	struct object *cards =
		python_call(bridge, "._backends/cuda.local_devices", "()");
	struct object *statistics = NULL;
	struct object *card;
	for (ssize_t i = 0; !statistics && (card = python_item(cards, i));
	     i++) {
		if (python_to_number(python_get(card, ".local_hardware_id")) ==
			    (uint64_t)device &&
		    adapter_may_lock())
			statistics = python_call(card, ".memory_stats", "()");
		python_drop(card);
	}
	python_drop(cards);
	python_drop(bridge);
	return statistics;
}

/* This option wins over the variables, and only Python shows it. */
static void
pass_on_fraction_option(int device)
{
	struct object *config = python_module("jax._src.config");
	char text[32];
	if (python_to_text(python_call(config,
				       ".jax_pjrt_client_create_options.value"
				       "/memory_fraction.__str__",
				       "()"),
			   text, sizeof(text)))
		own_limit_set_jax_fraction(device, text);
	python_drop(config);
}

static bool
read_jax(int device, struct reading *reading)
{
	const char *choice = getenv("XLA_PYTHON_CLIENT_ALLOCATOR");
	if (choice && strcmp(choice, "cuda_async") == 0) {
		reading->allocator = "cuda_async";
		adapter_read_counts(device, FRAMEWORK_JAX, reading);
		pass_on_fraction_option(device);
		return true;
	}

	struct object *statistics = statistics_of(device);
#define STAT(path) python_to_number(python_get(statistics, path))
	reading->now.live_bytes = STAT("/bytes_in_use");
	reading->now.held_bytes = STAT("/pool_bytes");
	reading->peak_live_bytes = STAT("/peak_bytes_in_use");
	reading->peak_held_bytes = STAT("/peak_pool_bytes");
	reading->limit_bytes = STAT("/bytes_limit");
#undef STAT
	python_drop(statistics);
	reading->allocator = ALLOCATOR_ARENA;
	reading->traffic = reading->now.live_bytes;
	if (reading->now.live_bytes == STAT_UNKNOWN)
		return false;
	arena_wait_note(FRAMEWORK_JAX, device, reading);
	return true;
}

const struct adapter jax_adapter = {
	.read = read_jax,
};

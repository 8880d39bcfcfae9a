/* tensorflow.c: TensorFlow shows its live bytes, but not its arena's inside. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "frameworks/adapter.h"
#include "frameworks/arena_wait.h"

/* How many logical devices the job has split a card into. */
static int
count_parts(struct object *context, struct object *card)
{
	struct object *parts =
		python_call(context, "._virtual_device_map.get", "(O)", card);
	uint64_t count = python_to_number(python_call(parts, ".__len__", "()"));
	python_drop(parts);
	return count == PYTHON_NO_NUMBER || count == 0 ? 1 : (int)count;
}

/* The sum of their memory_limit, in bytes; or 0 if one has none. */
static uint64_t
limit_of_parts(struct object *context, struct object *card)
{
	struct object *parts =
		python_call(context, "._virtual_device_map.get", "(O)", card);
	uint64_t bytes = 0;
	struct object *part;
	for (ssize_t i = 0; (part = python_item(parts, i)); i++) {
		uint64_t mib = python_to_number(
			python_call(part, ".memory_limit.__int__", "()"));
		python_drop(part);
		bytes = mib == PYTHON_NO_NUMBER ? 0 : bytes + mib * MIB;
		if (bytes == 0)
			break;
	}
	python_drop(parts);
	return bytes;
}

static bool
add_part(struct object *context, int number, struct reading *reading)
{
	char name[32];
	snprintf(name, sizeof(name), "GPU:%d", number);
	struct object *calls = python_module("tensorflow.python.pywrap_tfe");
	struct object *handle = python_get(context, "._context_handle");
	struct object *info =
		python_to_flag(python_get(context, "._initialized")) &&
				handle && adapter_may_lock()
			? python_call(calls, ".TFE_GetMemoryInfo", "(Os)",
				      handle, name)
			: NULL;
	uint64_t live_bytes = python_to_number(python_get(info, "/current"));
	uint64_t peak_bytes = python_to_number(python_get(info, "/peak"));
	python_drop(info);
	python_drop(handle);
	python_drop(calls);
	reading->now.live_bytes += live_bytes;
	reading->peak_live_bytes += peak_bytes;
	return live_bytes != PYTHON_NO_NUMBER && peak_bytes != PYTHON_NO_NUMBER;
}

/* Logical devices are numbered along the list of visible cards. */
static bool
read_card(struct object *context, int device, struct reading *reading)
{
	char wanted[48];
	snprintf(wanted, sizeof(wanted), "/physical_device:GPU:%d", device);
	struct object *cards = python_get(context, "._visible_device_list");
	struct object *card;
	int first = 0;
	int count = 0;
	for (ssize_t i = 0; !count && (card = python_item(cards, i)); i++) {
		if (python_equals(python_get(card, ".name"), wanted)) {
			count = count_parts(context, card);
			reading->limit_bytes = limit_of_parts(context, card);
		} else if (python_equals(python_get(card, ".device_type"),
					 "GPU")) {
			first += count_parts(context, card);
		}
		python_drop(card);
	}
	python_drop(cards);

	reading->now.live_bytes = reading->peak_live_bytes = 0;
	for (int i = 0; i < count; i++)
		if (!add_part(context, first + i, reading))
			return false;
	return count > 0;
}

static bool
read_tensorflow(int device, struct reading *reading)
{
	struct object *module =
		python_module("tensorflow.python.eager.context");
	struct object *context = python_get(module, "._context");
	/* With the GIL held, no Python thread is changing the environment. */
	const char *choice = getenv("TF_GPU_ALLOCATOR");
	bool is_ordered = choice && strcmp(choice, "cuda_malloc_async") == 0;
	bool is_read = python_to_flag(python_get(context, "._initialized")) &&
		       (is_ordered || read_card(context, device, reading));
	python_drop(context);
	python_drop(module);
	if (is_ordered)
		adapter_read_counts(device, FRAMEWORK_TENSORFLOW, reading);
	reading->allocator = is_ordered ? "cuda_malloc_async" : ALLOCATOR_ARENA;
	reading->traffic = reading->now.live_bytes;
	if (is_read && !is_ordered)
		arena_wait_note(FRAMEWORK_TENSORFLOW, device, reading);
	return is_read;
}

const struct adapter tensorflow_adapter = {
	.read = read_tensorflow,
};

#include "frameworks/arena_error.h"

#include <stdlib.h>
#include <string.h>

#include "base/parse.h"
#include "device/refusal.h"
#include "frameworks/arena_wait.h"
#include "frameworks/emptying.h"
#include "frameworks/python.h"

#define MESSAGE_BYTES 8192

/* XLA says "trying to allocate 16.00GiB", or "... 1024 bytes". */
static uint64_t
size_in_words(const char *message)
{
	static const char lead[] = "trying to allocate ";
	const char *at = strstr(message, lead);
	char size[32] = "";
	uint64_t bytes = 0;
	if (at) {
		at += strlen(lead);
		size_t length = strspn(at, "0123456789.KMGTiB");
		length -= length > 0 && at[length - 1] == '.';
		memcpy(size, at, min_u64(length, sizeof(size) - 1));
	}
	return parse_bytes(size, &bytes) ? bytes : 0;
}

static uint64_t
element_bytes(const char *type)
{
	static const struct {
		const char *name;
		uint64_t bytes;
	} words[] = {{"float ", 4}, {"half ", 2}, {"double ", 8}, {"bool ", 1}};
	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++)
		if (strncmp(type, words[i].name, strlen(words[i].name)) == 0)
			return words[i].bytes;
	/* The others give their bits, as in "int32" and "bfloat16". */
	return strtoull(type + strcspn(type, "0123456789 "), NULL, 10) / 8;
}

/* TensorFlow says "tensor with shape[64,1024] and type float". */
static uint64_t
size_in_shape(const char *message)
{
	static const char lead[] = "tensor with shape[", next[] = "] and type ";
	char *at = strstr(message, lead);
	uint64_t bytes = 1;
	if (!at)
		return 0;
	for (at += strlen(lead) - 1; *at == '[' || *at == ',';)
		if (__builtin_mul_overflow(bytes, strtoull(at + 1, &at, 10),
					   &bytes))
			return 0;
	return strncmp(at, next, strlen(next)) == 0 &&
			       !__builtin_mul_overflow(
				       bytes, element_bytes(at + strlen(next)),
				       &bytes)
		       ? bytes
		       : 0;
}

static enum framework
read_error(char *message)
{
	struct object *sys = python_module("sys");
	char type[64];
	python_to_text(python_get(sys, ".last_type.__name__"), type,
		       sizeof(type));
	enum framework framework =
		strcmp(type, "ResourceExhaustedError") == 0
			? FRAMEWORK_TENSORFLOW
		: strstr("JaxRuntimeError XlaRuntimeError ValueError", type) &&
				*type
			? FRAMEWORK_JAX
			: FRAMEWORK_NONE;
	if (framework != FRAMEWORK_NONE)
		python_to_text(python_call(sys, ".last_value.__str__", "()"),
			       message, MESSAGE_BYTES);
	python_drop(sys);
	/* Both use that status for other things too, such as a full disk. */
	bool is_memory = strstr(message, "Out of memory") ||
			 strstr(message, "OOM when") ||
			 strstr(message, "failed to allocate memory");
	return is_memory && (framework != FRAMEWORK_JAX ||
			     strstr(message, "RESOURCE_EXHAUSTED"))
		       ? framework
		       : FRAMEWORK_NONE;
}

/* The message need not name its device, so the fullest arena is taken. */
static struct device *
fullest_arena(enum framework framework)
{
	struct device *fullest = NULL;
	uint64_t most_bytes = 0;
	DEVICE_FOR_EACH (device) {
		struct framework_stats all[FRAMEWORK_COUNT];
		emptying_read(device, all);
		const struct framework_stats *stats = &all[framework];
		if (framework_is_arena(stats) &&
		    (!fullest || stats->peak_live_bytes > most_bytes)) {
			fullest = device;
			most_bytes = stats->peak_live_bytes;
		}
	}
	return fullest;
}

void
arena_error_check(void)
{
	if (!fullest_arena(FRAMEWORK_TENSORFLOW) &&
	    !fullest_arena(FRAMEWORK_JAX))
		return;
	char *message = calloc(1, MESSAGE_BYTES);
	enum framework framework =
		message ? read_error(message) : FRAMEWORK_NONE;
	struct device *device =
		framework == FRAMEWORK_NONE ? NULL : fullest_arena(framework);
	if (device) {
		struct framework_stats all[FRAMEWORK_COUNT];
		emptying_read(device, all);
		refusal_note_arena_error(
			device, framework,
			max_u64(size_in_words(message), size_in_shape(message)),
			arena_wait_live_bytes(framework, device->ordinal,
					      all[framework].peak_live_bytes));
	}
	free(message);
}

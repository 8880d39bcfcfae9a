#include "cli/trace/read_json.h"

#include <stdlib.h>
#include <string.h>

#include "cli/trace/read_profile.h"
#include "cli/trace/read_snapshot.h"
#include "cli/util/cli.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The profiler copies names into its strings unchecked. */
#define READ_FLAGS                                                             \
	(YYJSON_READ_ALLOW_INVALID_UNICODE | YYJSON_READ_ALLOW_INF_AND_NAN |   \
	 YYJSON_READ_ALLOW_TRAILING_COMMAS)

static uint32_t
index_of(const yyjson_val *root, const yyjson_val *value)
{
	return (uint32_t)(value - root);
}

static struct pickle_value
convert_container(const yyjson_val *root, yyjson_val *value)
{
	bool is_list = yyjson_is_arr(value);
	struct pickle_value result = {
		.kind = is_list ? PICKLE_LIST : PICKLE_DICTIONARY,
		.items = cli_zeroed(yyjson_get_len(value) * (is_list ? 1 : 2),
				    sizeof(uint32_t)),
	};
	yyjson_arr_iter items = yyjson_arr_iter_with(value);
	yyjson_obj_iter keys = yyjson_obj_iter_with(value);

	for (yyjson_val *item; (item = yyjson_arr_iter_next(&items));)
		result.items[result.length++] = index_of(root, item);
	for (yyjson_val *key; (key = yyjson_obj_iter_next(&keys));) {
		result.items[result.length++] = index_of(root, key);
		result.items[result.length++] =
			index_of(root, yyjson_obj_iter_get_val(key));
	}
	return result;
}

static struct pickle_value
convert_value(const yyjson_val *root, yyjson_val *value)
{
	if (yyjson_is_ctn(value))
		return convert_container(root, value);
	if (yyjson_is_str(value))
		return (struct pickle_value){PICKLE_STRING,
					     (uint32_t)yyjson_get_len(value),
					     .text = yyjson_get_str(value)};
	if (yyjson_is_int(value) || yyjson_is_bool(value))
		return (struct pickle_value){PICKLE_INTEGER,
					     .integer = yyjson_get_uint(value) |
							yyjson_get_bool(value)};
	return (struct pickle_value){.kind = PICKLE_OTHER};
}

/* A document is one array of values, as a pickle is, with its root first. */
static bool
read_snapshot(yyjson_doc *document, struct trace *trace,
	      struct trace_error *error)
{
	yyjson_val *root = yyjson_doc_get_root(document);
	struct pickle pickle = {
		.size_bytes = yyjson_doc_get_read_size(document),
		.value_count = (uint32_t)yyjson_doc_get_val_count(document),
	};

	pickle.root = pickle.values =
		cli_zeroed(pickle.value_count, sizeof(*pickle.values));
	for (uint32_t i = 0; i < pickle.value_count; i++)
		pickle.values[i] = convert_value(root, root + i);
	bool read = trace_read_snapshot(&pickle, trace, error);
	pickle_destroy(&pickle);
	return read;
}

static bool
read_document(yyjson_doc *document, struct trace *trace,
	      struct trace_error *error)
{
	yyjson_val *root = yyjson_doc_get_root(document);
	yyjson_val *first = yyjson_arr_get_first(root);
	/* Chrome's format also allows the bare list of events. */
	yyjson_val *events = yyjson_obj_get(first, "ph")
				     ? root
				     : yyjson_obj_get(root, "traceEvents");

	if (yyjson_is_arr(events))
		return trace_read_profile(events, trace, error);
	if (yyjson_obj_get(root, "segments") || yyjson_obj_get(first, "blocks"))
		return read_snapshot(document, trace, error);
	return trace_fail(
		error, 0,
		"this JSON is neither a profiler trace, which has 'traceEvents' and comes from export_chrome_trace(), nor a memory snapshot, which has 'segments'");
}

bool
trace_read_json(FILE *file, struct trace *trace, struct trace_error *error)
{
	unsigned char *bytes;
	size_t size_bytes;

	if (!trace_load(file, &bytes, &size_bytes, error)) {
		free(bytes);
		return false;
	}
	if (size_bytes >= 3 && memcmp(bytes, BYTE_ORDER_MARK, 3) == 0)
		memset(bytes, ' ', 3);
	bytes = cli_resize(bytes, size_bytes + YYJSON_PADDING_SIZE, 1);
	memset(bytes + size_bytes, 0, YYJSON_PADDING_SIZE);

	yyjson_read_err fault;
	yyjson_doc *document =
		yyjson_read_opts((char *)bytes, size_bytes,
				 READ_FLAGS | YYJSON_READ_INSITU, NULL, &fault);
	if (!document && fault.code == YYJSON_READ_ERROR_MEMORY_ALLOCATION)
		cli_out_of_memory();
	bool read =
		document
			? read_document(document, trace, error)
			: trace_fail(
				  error, 0, "this JSON is %s: %s (at byte %zu)",
				  fault.code == YYJSON_READ_ERROR_UNEXPECTED_END
					  ? "cut off"
					  : "damaged",
				  fault.msg, fault.pos);
	yyjson_doc_free(document);
	free(bytes);
	return read;
}

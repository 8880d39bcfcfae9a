#include "cli/trace/read_any.h"

#include <string.h>
#include <sys/stat.h>

#include "cli/trace/read_csv.h"
#include "cli/trace/read_json.h"
#include "cli/trace/read_snapshot.h"
#include "cli/util/input.h"

#define WHAT_TO_GIVE                                                           \
	"A replay needs a trace from `vrampool run --trace FILE`, a PyTorch memory snapshot or profiler trace, or an RMM log"

/* Past a byte order mark and blanks. */
static bool
starts_with(const struct input *input, const char *text)
{
	size_t at = 0;
	while (at < input->head_bytes && input->head[at] &&
	       strchr("\xef\xbb\xbf \t\r\n", input->head[at]))
		at++;
	return input->head_bytes - at >= strlen(text) &&
	       strncasecmp(input->head + at, text, strlen(text)) == 0;
}

static const char *
foreign_kind(const struct input *input)
{
	if (starts_with(input, "{\"schema\":") ||
	    starts_with(input, "vrampool["))
		return "this is a log of vrampool's, which `vrampool report` reads";
	if (starts_with(input, "<!DOCTYPE html") || starts_with(input, "<html"))
		return "this is a web page; give the file that it was made from";
	return input_foreign_kind(input);
}

/* A NUL byte in a later line is damage, and the CSV's reader says where. */
static bool
is_binary(const struct input *input)
{
	const char *zero = memchr(input->head, '\0', input->head_bytes);
	return zero && !memchr(input->head, '\n', (size_t)(zero - input->head));
}

static bool
read_pickle(FILE *file, struct trace *trace, struct trace_error *error)
{
	struct pickle pickle;
	bool read = pickle_read(file, &pickle, error) &&
		    trace_read_snapshot(&pickle, trace, error);
	pickle_destroy(&pickle);
	return read;
}

static bool
read_content(const struct input *input, uint64_t file_bytes,
	     struct trace *trace, struct trace_error *error)
{
	const char *foreign = foreign_kind(input);
	bool is_json = starts_with(input, "{") || starts_with(input, "[");
	bool is_pickle = input->head_bytes > 0 &&
			 (unsigned char)*input->head == PICKLE_FIRST_BYTE;

	if (foreign)
		return trace_fail(error, 0, "%s. " WHAT_TO_GIVE, foreign);
	if (!is_json && !is_pickle && is_binary(input))
		return trace_fail(
			error, 0,
			"this is a binary file of an unknown kind, or text in UTF-16. " WHAT_TO_GIVE);
	if (!is_json && !is_pickle)
		return trace_read_csv(input->file, trace, error);
	if (file_bytes >= TRACE_MAX_LOADED_BYTES)
		return trace_fail(error, 0,
				  "this file is over the limit of 2 GiB");
	return is_json ? trace_read_json(input->file, trace, error)
		       : read_pickle(input->file, trace, error);
}

bool
trace_read_any(int descriptor, struct trace *trace, struct trace_error *error)
{
	struct stat status = {0};
	if (fstat(descriptor, &status) == 0 && S_ISDIR(status.st_mode))
		return trace_fail(
			error, 0,
			"this is a folder; name one trace file in it");

	struct input input;
	input_open(&input, descriptor);
	bool read =
		read_content(&input, (uint64_t)status.st_size, trace, error);
	if (!read && input.fault)
		trace_fail(error, 0, "cannot read: %s", input.fault);
	input_close(&input);
	return read;
}

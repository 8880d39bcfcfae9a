#include "log/log.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/output.h"
#include "log/format.h"

/* Set once, by log_open(). */
static const struct identity *self;
static const struct format *format;
static struct output file;

static atomic_bool is_to_file;

bool
log_wants(enum message_level level)
{
	return self && (int)level <= settings.log_level;
}

static void
warn_unwritable(const char *path, int error)
{
	struct buffer text;
	struct buffer out;
	buffer_init(&text);
	buffer_init(&out);
	buffer_add(&text, "cannot write POOL_LOG %s (%s); using stderr", path,
		   strerror(error));
	format->message(&out, self, LEVEL_WARN, text.text);
	output_write_stderr(out.text, out.length);
	buffer_destroy(&text);
	buffer_destroy(&out);
}

static void
emit(struct buffer *out)
{
	/* Half a record would spoil the line for every reader. */
	bool is_done = out->is_cut;
	if (!is_done && is_to_file) {
		int error = output_write(&file, out->text, out->length);
		is_done = error == 0;
		if (!is_done && atomic_exchange(&is_to_file, false))
			warn_unwritable(file.path, error);
	}
	if (!is_done)
		output_write_stderr(out->text, out->length);
	buffer_destroy(out);
}

#define EMIT(kind, ...)                                                        \
	do {                                                                   \
		struct buffer out;                                             \
		buffer_init(&out);                                             \
		format->kind(&out, __VA_ARGS__);                               \
		emit(&out);                                                    \
	} while (0)

static void
log_message(enum message_level level, const char *text)
{
	EMIT(message, self, level, text);
}

static bool
is_json(void)
{
	if (settings.log_format != LOG_FORMAT_BY_PATH)
		return settings.log_format == LOG_FORMAT_JSON;
	const char *extension = strrchr(settings.log, '.');
	return extension && (strcasecmp(extension, ".json") == 0 ||
			     strcasecmp(extension, ".jsonl") == 0);
}

static void
open_file(void)
{
	const char *pattern = settings.log;
	if (!*pattern || strcasecmp(pattern, "stderr") == 0 ||
	    strcmp(pattern, "/dev/stderr") == 0)
		return;
	int error =
		identity_expand_path(self, pattern,
				     format == &json_format ? ".jsonl" : ".log",
				     file.path, sizeof(file.path))
			? output_open(&file)
			: ENAMETOOLONG;
	if (error)
		warn_unwritable(pattern, error);
	is_to_file = error == 0;
}

void
log_open(const struct identity *identity)
{
	self = identity;
	format = is_json() ? &json_format : &text_format;
	if (settings.log_level == LEVEL_OFF)
		return;
	open_file();
	message_set_sink(settings.log_level, log_message);

	if (log_wants(format == &json_format ? LEVEL_SUMMARY : LEVEL_EVENTS))
		EMIT(start, self);
}

void
log_sample(struct snapshot_source *devices)
{
	if (log_wants(LEVEL_ERROR))
		EMIT(sample, self, devices);
}

void
log_summary(struct snapshot_source *devices)
{
	if (log_wants(LEVEL_SUMMARY))
		EMIT(summary, self, devices);
}

void
log_defrag(const struct device_snapshot *before,
	   const struct device_snapshot *after, const char *trigger)
{
	if (log_wants(LEVEL_EVENTS))
		EMIT(defrag, self, before, after, trigger);
}

static bool
is_logged_at_once(const struct refusal *refusal)
{
	return format == &json_format && refusal->framework == FRAMEWORK_NONE;
}

void
log_refusal(const struct refusal *refusal)
{
	if (is_logged_at_once(refusal) && log_wants(LEVEL_ERROR))
		EMIT(oom, self, refusal);
}

void
log_refusal_outcome(const struct refusal *refusal)
{
	if (!is_logged_at_once(refusal) &&
	    log_wants(refusal->is_recovered ? LEVEL_EVENTS : LEVEL_ERROR))
		EMIT(oom, self, refusal);
}

#include "log/log.h"

#include <pthread.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/units.h"
#include "log/format.h"
#include "log/writer.h"

/* Set once, by log_open(). */
static const struct identity *self;
static const struct format *format;

static struct writer writer;

bool
log_wants(enum message_level level)
{
	return self && (int)level <= settings.log_level;
}

bool
log_is_json(void)
{
	return format == &json_format;
}

static bool
names_stderr(const char *path)
{
	return !*path || strcasecmp(path, "stderr") == 0 ||
	       strcmp(path, "/dev/stderr") == 0 ||
	       strcmp(path, "/dev/fd/2") == 0 ||
	       strcmp(path, "/proc/self/fd/2") == 0;
}

static void
enqueue(const struct buffer *out, bool is_last)
{
	/* Half a record would spoil the line for every reader. */
	writer_add(&writer, out->is_cut ? NULL : out->text, out->length, 1,
		   is_last);
}

#define EMIT(kind, ...)                                                        \
	do {                                                                   \
		struct buffer out;                                             \
		buffer_init(&out);                                             \
		format->kind(&out, __VA_ARGS__);                               \
		enqueue(&out, false);                                          \
		buffer_destroy(&out);                                          \
	} while (0)

void
log_flush(void)
{
	if (log_wants(LEVEL_ERROR) && writer.done_count < writer.added_count)
		writer_flush(&writer);
}

static void
log_message(enum message_level level, const char *text)
{
	/* A child of fork() has no writer, and a disk may stop answering. */
	if (getpid() != writer.pid ||
	    (level <= LEVEL_WARN && writer_is_stuck(&writer) &&
	     !names_stderr(settings.log))) {
		struct buffer out;
		buffer_init(&out);
		format->message(&out, self, level, text);
		output_write_stderr(out.text, out.length);
		buffer_destroy(&out);
		return;
	}
	EMIT(message, self, level, text);
	/* A warning may explain the crash that follows it. */
	if (level <= LEVEL_WARN)
		writer_flush(&writer);
	else
		writer_wake(&writer);
}

static void
format_note(struct buffer *out, const char *text)
{
	format->message(out, self, LEVEL_WARN, text);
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

static void *
run_writer(void *unused)
{
	(void)unused;
	pthread_setname_np(pthread_self(), "vrampool-log");
	writer_run(&writer);
}

void
log_open(const struct identity *identity)
{
	self = identity;
	format = is_json() ? &json_format : &text_format;
	if (settings.log_level == LEVEL_OFF)
		return;
	writer.limit_bytes = 4 * MIB;
	writer.delivery.setting = "POOL_LOG";
	writer.delivery.format_note = format_note;
	bool is_too_long = !names_stderr(settings.log) &&
			   !identity_expand_path(
				   self, settings.log,
				   format == &json_format ? ".jsonl" : ".log",
				   writer.delivery.file.path, PATH_MAX);
	writer_start(&writer, run_writer);
	message_set_sink(settings.log_level, log_message);
	if (is_too_long)
		log_message(
			LEVEL_WARN,
			"cannot write POOL_LOG (its path is too long); using stderr");

	if (log_wants(format == &json_format ? LEVEL_SUMMARY : LEVEL_EVENTS))
		EMIT(start, self);
	log_flush();
}

void
log_sample(struct snapshot_source *devices)
{
	if (log_wants(LEVEL_ERROR))
		EMIT(sample, self, devices);
	log_flush();
}

bool
log_finish(struct snapshot_source *devices)
{
	if (!log_wants(LEVEL_ERROR))
		return true;
	struct buffer out;
	buffer_init(&out);
	if (log_wants(LEVEL_SUMMARY)) {
		/* Only one thread finishes at a time. */
		static struct device_snapshot device;
		format->summary(&out, self, devices, &device);
		enqueue(&out, true);
	}
	enum writer_end end = writer_finish(&writer);
	if (end == WRITER_STUCK && !names_stderr(settings.log)) {
		format_note(
			&out,
			"POOL_LOG does not answer, so it may lack its last records");
		if (!out.is_cut &&
		    output_write_stderr(out.text, out.length) == 0)
			end = WRITER_DONE;
	}
	buffer_destroy(&out);
	return end == WRITER_DONE && !out.is_cut;
}

void
log_defrag(const struct device_snapshot *before,
	   const struct device_snapshot *after, const char *trigger)
{
	if (!log_wants(LEVEL_EVENTS))
		return;
	EMIT(defrag, self, before, after, trigger);
	writer_wake(&writer);
}

void
log_sleep_record(enum message_level level, const struct sleep_report *report)
{
	if (!log_wants(level))
		return;
	EMIT(sleep, self, report);
	writer_wake(&writer);
}

void
log_wake_record(enum message_level level, const struct wake_report *report)
{
	if (!log_wants(level))
		return;
	EMIT(wake, self, report);
	writer_wake(&writer);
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

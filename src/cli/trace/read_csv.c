#include "cli/trace/read_csv.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/trace_notes.h"
#include "base/units.h"
#include "cli/trace/csv.h"
#include "cli/util/cli.h"

#define HEADER_HINT "a trace starts with the header op,id,bytes,stream"

enum column {
	COLUMN_OP,
	COLUMN_ID,
	COLUMN_BYTES,
	COLUMN_STREAM,
	COLUMN_DEVICE, /* The only optional one. */
	COLUMN_COUNT,
};

struct dialect {
	const char *columns[COLUMN_COUNT];
	const char *alloc;
	const char *failure; /* The op of a refusal, or NULL. */
	bool has_pointers; /* Ids and streams are as printf's %p gives them. */
	const char *hint;
};

static const struct dialect own_dialect = {
	.columns = {"op", "id", "bytes", "stream", "device"},
	.alloc = "alloc",
	.hint = HEADER_HINT,
};

static const struct dialect rmm_dialect = {
	.columns = {"Action", "Pointer", "Size", "Stream", "Device"},
	.alloc = "allocate",
	.failure = "allocate failure",
	.has_pointers = true,
	.hint = "an RMM log starts with the header Thread,Time,Action,Pointer,Size,Stream",
};

/* cudaStreamLegacy, another name for the default stream. */
#define LEGACY_STREAM 1

struct reader {
	struct csv csv;
	const struct dialect *dialect;
	struct trace_builder builder;
	struct trace_error *error;
	int header_fields;
	bool is_recorded; /* By a program, which fills in every field. */
	uint16_t pool;    /* Of the next tensors. */
	int positions[COLUMN_COUNT]; /* -1 if the column is absent. */
};

static bool
find_column(struct reader *reader, enum column column)
{
	const struct csv *csv = &reader->csv;
	const char *name = reader->dialect->columns[column];
	int *position = &reader->positions[column];

	*position = -1;
	for (int i = 0; i < csv->field_count; i++) {
		if (strcasecmp(csv->fields[i], name) != 0)
			continue;
		if (*position >= 0)
			return trace_fail(reader->error, csv->line,
					  "the header has two '%s' columns",
					  name);
		*position = i;
	}
	if (*position < 0 && column != COLUMN_DEVICE)
		return trace_fail(reader->error, csv->line,
				  "there is no '%s' column; %s", name,
				  reader->dialect->hint);
	return true;
}

static bool
has_field(const struct csv *csv, const char *name)
{
	for (int i = 0; i < csv->field_count; i++) {
		if (strcasecmp(csv->fields[i], name) == 0)
			return true;
	}
	return false;
}

static bool
read_header(struct reader *reader)
{
	struct csv *csv = &reader->csv;
	enum csv_status status = csv_next_row(csv);

	if (status == CSV_ERROR)
		return trace_fail(reader->error, csv->line, "%s", csv->error);
	if (status == CSV_END)
		return trace_fail(reader->error, 1,
				  "the file is empty; " HEADER_HINT);
	reader->dialect = has_field(csv, "pointer") && !has_field(csv, "op")
				  ? &rmm_dialect
				  : &own_dialect;
	reader->header_fields = csv->field_count;
	reader->is_recorded =
		reader->dialect == &rmm_dialect || has_field(csv, "time_us");
	reader->builder.trace.gaps.is_recorded =
		reader->is_recorded && reader->dialect == &own_dialect;
	reader->builder.has_addresses = reader->builder.remembers_ids =
		reader->dialect->has_pointers;
	reader->builder.trace.gaps.begins_mid_run = csv->is_continued;
	for (int column = 0; column < COLUMN_COUNT; column++) {
		if (!find_column(reader, column))
			return false;
	}
	return true;
}

/*
 * Data-frame libraries write 4096 as 4096.0. Three zeroes are not accepted,
 * because 4.000 is four thousand in much of the world.
 */
static bool
is_zero_fraction(const char *text)
{
	if (*text != '.' && *text != ',')
		return false;
	size_t zeroes = strspn(text + 1, "0");
	return zeroes > 0 && zeroes != 3 && text[1 + zeroes] == '\0';
}

static bool
read_number(struct reader *reader, enum column column, uint64_t *value)
{
	const char *text = reader->csv.fields[reader->positions[column]];
	const char *name = reader->dialect->columns[column];
	uint64_t line = reader->csv.line;

	if (!*text)
		return trace_fail(reader->error, line, "'%s' is empty", name);

	if (reader->dialect->has_pointers && strcasecmp(text, "(nil)") == 0)
		text = "0";

	char *end;
	bool hexadecimal = strncasecmp(text, "0x", 2) == 0;
	errno = 0;
	*value = strtoull(text, &end, hexadecimal ? 16 : 10);
	if (!isdigit((unsigned char)*text) || (*end && !is_zero_fraction(end)))
		return trace_fail(
			reader->error, line,
			"'%s' is '%.40s'; it must be a whole number in plain digits, with no sign, unit, grouping or exponent",
			name, text);
	if (errno == ERANGE)
		return trace_fail(
			reader->error, line,
			"'%s' is '%.40s', which does not fit in 64 bits", name,
			text);
	return true;
}

/* A free need not repeat what its allocation said. */
static bool
read_block_property(struct reader *reader, enum trace_op op, enum column column,
		    uint64_t *value)
{
	int position = reader->positions[column];
	if (position < 0 ||
	    (op == TRACE_FREE && !*reader->csv.fields[position]))
		return true;
	return read_number(reader, column, value);
}

static bool
is_failure(const struct reader *reader)
{
	return reader->dialect->failure &&
	       strcasecmp(reader->csv.fields[reader->positions[COLUMN_OP]],
			  reader->dialect->failure) == 0;
}

static bool
read_op(struct reader *reader, enum trace_op *op)
{
	const char *text = reader->csv.fields[reader->positions[COLUMN_OP]];

	if (strcasecmp(text, reader->dialect->alloc) == 0 || is_failure(reader))
		*op = TRACE_ALLOC;
	else if (strcasecmp(text, "free") == 0)
		*op = TRACE_FREE;
	else
		return trace_fail(reader->error, reader->csv.line,
				  "'%s' is '%.40s'; it must be %s or free",
				  reader->dialect->columns[COLUMN_OP], text,
				  reader->dialect->alloc);
	return true;
}

/* A stray separator shifts the columns, and must not pass as other numbers. */
static bool
check_width(struct reader *reader)
{
	const struct csv *csv = &reader->csv;

	for (int column = 0; column < COLUMN_COUNT; column++) {
		if (reader->positions[column] >= csv->field_count)
			return trace_fail(
				reader->error, csv->line,
				"this line ends before its '%s' field",
				reader->dialect->columns[column]);
	}
	for (int i = reader->header_fields; i < csv->field_count; i++) {
		if (*csv->fields[i])
			return trace_fail(
				reader->error, csv->line,
				"this line has %d fields, but the header has %d",
				csv->field_count, reader->header_fields);
	}
	return true;
}

static bool
read_fields(struct reader *reader, struct trace_record *record)
{
	return read_op(reader, &record->op) &&
	       read_number(reader, COLUMN_ID, &record->id) &&
	       read_block_property(reader, record->op, COLUMN_BYTES,
				   &record->size_bytes) &&
	       read_number(reader, COLUMN_STREAM, &record->stream) &&
	       read_block_property(reader, record->op, COLUMN_DEVICE,
				   &record->device);
}

/* A full disk or a crash may end a recording in the middle of a line. */
static bool
is_cut_off(const struct reader *reader)
{
	const struct csv *csv = &reader->csv;
	if (!csv->lacks_line_end || reader->builder.trace.totals.events == 0)
		return false;
	int count = csv->field_count - !*csv->fields[csv->field_count - 1];
	bool lacks_a_column = false;
	for (int column = 0; column < COLUMN_COUNT; column++)
		lacks_a_column |= reader->positions[column] >= count;
	/* Only a later field shows that the last number is whole. */
	return reader->is_recorded
		       ? lacks_a_column ||
				 csv->field_count < reader->header_fields
		       : lacks_a_column &&
				 csv->field_count < reader->header_fields;
}

/* The parts of a rotated trace may be joined, each with its header. */
static bool
is_later_header(const struct reader *reader)
{
	const struct csv *csv = &reader->csv;
	return csv->is_continued && csv->field_count == reader->header_fields &&
	       strcmp(csv->fields[reader->positions[COLUMN_OP]],
		      reader->dialect->columns[COLUMN_OP]) == 0;
}

static bool
is_mark(const struct trace_record *record)
{
	uint64_t kind = record->id / TRACE_MARK_UNIT;
	return record->size_bytes == 0 && kind >= TRACE_MARK_EMPTIED &&
	       kind <= TRACE_MARK_CONTEXT;
}

static bool
read_mark(struct reader *reader, struct trace_record *record)
{
	struct trace_gaps *gaps = &reader->builder.trace.gaps;
	uint64_t value = record->id % TRACE_MARK_UNIT;

	switch (record->id / TRACE_MARK_UNIT) {
	case TRACE_MARK_EMPTIED:
		trace_builder_empty_cache(&reader->builder, record->device,
					  value ? TRACE_POOLS_EMPTIED
						: TRACE_EMPTIED);
		break;
	case TRACE_MARK_REFUSED:
		record->size_bytes = value;
		record->tensor.is_tensor = true;
		return trace_builder_add_refusal(&reader->builder, record,
						 reader->error);
	case TRACE_MARK_POOL:
		reader->pool = (uint16_t)min_u64(value, TRACE_MAX_POOL);
		break;
	case TRACE_MARK_CONTEXT:
		reader->builder.trace.context_bytes = value;
		break;
	default:
		gaps->has_unknown_settings |= value == TRACE_UNSEEN_SETTINGS;
		gaps->may_use_mempool |= value == TRACE_UNSEEN_MEMPOOL;
		gaps->has_block_sizes |= value == TRACE_UNSEEN_SIZES;
	}
	return true;
}

static bool
has_tensor_id(const struct trace_record *record)
{
	return record->id / TRACE_IDS_PER_DEVICE == record->device &&
	       record->id % TRACE_IDS_PER_DEVICE > TRACE_FIRST_TENSOR_ID;
}

static bool
add_rmm_record(struct reader *reader, struct trace_record *record)
{
	struct trace_builder *builder = &reader->builder;

	if (record->stream == LEGACY_STREAM)
		record->stream = 0;
	if (is_failure(reader))
		return trace_builder_add_refusal(builder, record,
						 reader->error);
	/* Every request for 0 bytes gets the same null pointer. */
	if (record->id == 0 && record->size_bytes == 0)
		return true;
	/* Logging may have been switched on after this block was made. */
	if (record->op == TRACE_FREE &&
	    !trace_builder_has_seen(builder, record->id) &&
	    !trace_builder_add_earlier(builder, record, reader->error))
		return false;
	return trace_builder_add(builder, record, reader->error);
}

static bool
read_row(struct reader *reader)
{
	struct trace_record record = {.line = reader->csv.line};
	struct trace_gaps *gaps = &reader->builder.trace.gaps;

	if (is_cut_off(reader))
		gaps->cut_line = record.line;
	if (gaps->cut_line || is_later_header(reader))
		return true;
	if (!check_width(reader) || !read_fields(reader, &record))
		return false;
	if (reader->dialect == &rmm_dialect)
		return add_rmm_record(reader, &record);
	if (gaps->is_recorded && is_mark(&record))
		return record.op == TRACE_FREE || read_mark(reader, &record);
	if (gaps->is_recorded && has_tensor_id(&record))
		record.tensor = (struct trace_tensor){.is_tensor = true,
						      .pool = reader->pool};
	if ((reader->csv.is_continued || reader->csv.lost_events > 0) &&
	    record.op == TRACE_FREE &&
	    !trace_builder_is_live(&reader->builder, record.id)) {
		gaps->skipped_frees++;
		return true;
	}
	return trace_builder_add(&reader->builder, &record, reader->error);
}

static bool
read_rows(struct reader *reader)
{
	struct csv *csv = &reader->csv;
	uint64_t header_line = csv->line;
	enum csv_status status;

	while ((status = csv_next_row(csv)) == CSV_ROW) {
		if (!read_row(reader))
			return false;
	}
	if (status == CSV_ERROR)
		return trace_fail(reader->error, csv->line, "%s", csv->error);
	if (reader->builder.trace.totals.events == 0)
		return trace_fail(reader->error, header_line,
				  "there are no events after the header");
	return true;
}

bool
trace_read_csv(FILE *file, struct trace *trace, struct trace_error *error)
{
	struct reader *reader = cli_zeroed(1, sizeof(*reader));
	reader->csv.file = file;
	reader->error = error;

	bool read = read_header(reader) && read_rows(reader);
	*trace = trace_builder_finish(&reader->builder);
	trace->gaps.lost_events = reader->csv.lost_events;
	if (!read)
		trace_destroy(trace);
	free(reader);
	return read;
}

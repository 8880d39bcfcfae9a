#include "cli/util/table.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>

#include "cli/util/cli.h"
#include "cli/util/text.h"

void
table_add(struct table *table, const char *format, ...)
{
	char text[256];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	text_clean(text, sizeof(text), text);

	table->cells = cli_extend(table->cells, table->count, sizeof(char *));
	table->cells[table->count++] = cli_format("%s", text);
}

/* The headings are the first row. */
static const char *
cell_at(const struct table *table, size_t columns, size_t index)
{
	if (index >= columns)
		return table->cells[index - columns];
	return table->headings[index] + (*table->headings[index] == '>');
}

void
table_finish(struct table *table, FILE *out, const char *indent)
{
	int widths[TABLE_MAX_COLUMNS] = {0};
	size_t columns = 1;

	while (table->headings[columns])
		columns++;
	for (size_t i = 0; i < columns + table->count; i++) {
		int width = text_width(cell_at(table, columns, i));
		if (width > widths[i % columns])
			widths[i % columns] = width;
	}
	for (size_t i = 0; i < columns + table->count; i++) {
		const char *cell = cell_at(table, columns, i);
		size_t column = i % columns;
		bool is_last = column == columns - 1;
		bool is_right = *table->headings[column] == '>';
		int gap = widths[column] - text_width(cell);
		fprintf(out, "%s%*s%s%*s%s", column ? "  " : indent,
			is_right ? gap : 0, "", cell,
			is_right || is_last ? 0 : gap, "", is_last ? "\n" : "");
	}
	for (size_t i = 0; i < table->count; i++)
		free(table->cells[i]);
	free(table->cells);
	*table = (struct table){.headings = table->headings};
}

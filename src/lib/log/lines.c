#include "log/lines.h"

#include <inttypes.h>
#include <string.h>

#include "base/state_layout.h"
#include "base/units.h"
#include "log/json_writer.h"
#include "log/text_parts.h"

/* What a device takes of a sample without its lines, and a margin. */
#define DEVICE_JSON_BYTES (4 * KIB + 768)

#define TEXT_ITEM_LIMIT 5

/* How much of each list is written. */
struct detail {
	int items;
	int parts;
};

static int
length_of(const struct line_item *items, int size, int limit)
{
	int length = 0;
	while (length < size && length < limit && items[length].place)
		length++;
	return length;
}

/* The caller opens and closes the object. */
static void
add_json_item(struct buffer *out, const struct line_item *item,
	      struct detail detail)
{
	json_string(out, "line", item->place->label);
	json_string(out, "path", item->place->path);
	json_string(out, "function", item->place->function);
	json_count(out, "live_bytes", item->live_bytes);
	json_count(out, "tensors", item->tensors);
	json_open_list(out, "inside");
	for (int i = 0; i < detail.parts && item->inside[i].place; i++) {
		json_open_item(out);
		json_string(out, "line", item->inside[i].place->label);
		json_string(out, "function", item->inside[i].place->function);
		json_count(out, "live_bytes", item->inside[i].live_bytes);
		buffer_add(out, "}");
	}
	buffer_add(out, "]");
}

/* `growths` is NULL, except for the list of growing lines. */
static void
add_json_list(struct buffer *out, const char *key,
	      const struct line_item *items, const struct growth *growths,
	      struct detail detail)
{
	int length =
		length_of(items, growths ? LINES_GROWING_SHOWN : LINES_SHOWN,
			  detail.items);
	json_open_list(out, key);
	for (int i = 0; i < length; i++) {
		json_open_item(out);
		add_json_item(out, &items[i], detail);
		if (growths) {
			json_count(out, "from_bytes", growths[i].from_bytes);
			json_count(out, "to_bytes", growths[i].to_bytes);
			json_decimal(out, "seconds", growths[i].seconds, 3);
		}
		buffer_add(out, "}");
	}
	buffer_add(out, "]");
}

static void
add_json(struct buffer *out, const struct line_report *report,
	 struct detail detail)
{
	json_open_object(out, "python_lines");
	if (report->moment == LINES_OF_RUN) {
		json_count(out, "peak_bytes", report->peak_bytes);
		add_json_list(out, "at_peak", report->at_peak, NULL, detail);
	}
	add_json_list(out, "now", report->now, NULL, detail);
	add_json_list(out, "growing", report->growing, report->growths, detail);
	if (report->asked_by.place && detail.items > 0) {
		json_open_object(out, "asked_by");
		add_json_item(out, &report->asked_by, detail);
		buffer_add(out, "}");
	}
	buffer_add(out, "}");
}

void
lines_fit_sample(struct line_report *run, struct line_report *refusal,
		 size_t device_count)
{
	uint64_t share_bytes = sub_saturating((STATE_SAMPLE_BYTES - KIB) /
						      max_u64(device_count, 1),
					      DEVICE_JSON_BYTES);
	/* A single device may have many holders and frameworks. */
	share_bytes = min_u64(share_bytes, 18 * KIB);
	refusal->json_limit_bytes = max_u64(share_bytes / 3, 1);
	run->json_limit_bytes = 2 * refusal->json_limit_bytes;
}

void
lines_add_json(struct buffer *out, const struct line_report *report)
{
	static const struct detail details[] = {
		{LINES_SHOWN, LINES_INSIDE_SHOWN},
		{LINES_SHOWN, 1},
		{4, 1},
		{2, 1},
		{2, 0},
		{1, 0},
		{0, 0},
	};
	if (!report->is_on)
		return;
	size_t start = out->length;
	for (const struct detail *detail = details;; detail++) {
		add_json(out, report, *detail);
		if (!report->json_limit_bytes ||
		    out->length - start <= report->json_limit_bytes ||
		    detail->items == 0)
			return;
		out->length = start;
	}
}

static bool
has_namesake(const struct place *place, const struct line_item *items, int size)
{
	const char *name = strrchr(place->path, '/');
	for (int i = 0; name && i < size && items[i].place; i++) {
		const char *path = items[i].place->path;
		const char *other = strrchr(path, '/');
		if (other && strcmp(name, other) == 0 &&
		    strcmp(place->path, path) != 0)
			return true;
	}
	return false;
}

/* Two files with one name are told apart by their paths. */
static void
add_place(struct buffer *out, const struct line_report *report,
	  const struct place *place)
{
	if (has_namesake(place, report->at_peak, LINES_SHOWN) ||
	    has_namesake(place, report->now, LINES_SHOWN) ||
	    has_namesake(place, report->growing, LINES_GROWING_SHOWN)) {
		text_add_name(out, place->path);
		buffer_add(out, ":%d", place->line);
	} else {
		text_add_name(out, place->label);
	}
	if (*place->function && strcmp(place->function, "<module>") != 0) {
		buffer_add(out, " in ");
		text_add_name(out, place->function);
	}
}

static void
add_largest(struct buffer *out, const struct line_report *report,
	    const char *label, const struct line_item *items)
{
	for (int i = 0; i < length_of(items, LINES_SHOWN, TEXT_ITEM_LIMIT);
	     i++) {
		const struct line_item *item = &items[i];
		buffer_add(out, "  %-15s", i == 0 ? label : "");
		add_place(out, report, item->place);
		buffer_add(out, ": %s in %" PRIu64 " tensor%s",
			   SIZE(item->live_bytes), item->tensors,
			   item->tensors == 1 ? "" : "s");
		for (int j = 0; j < LINES_INSIDE_SHOWN && item->inside[j].place;
		     j++) {
			buffer_add(out, j == 0 ? "; inside it " : ", ");
			text_add_name(out, item->inside[j].place->label);
			buffer_add(out, " %s",
				   SIZE(item->inside[j].live_bytes));
		}
		buffer_add(out, "\n");
	}
}

static void
add_growing(struct buffer *out, const struct line_report *report)
{
	for (int i = 0; i < LINES_GROWING_SHOWN && report->growing[i].place;
	     i++) {
		const struct growth *growth = &report->growths[i];
		buffer_add(out, "  %-15s", i == 0 ? "likely leak" : "");
		add_place(out, report, report->growing[i].place);
		buffer_add(out, ": grew steadily from %s to %s in %s s\n",
			   SIZE(growth->from_bytes), SIZE(growth->to_bytes),
			   units_decimal(growth->seconds, 1).text);
	}
}

void
lines_add_summary(struct buffer *out, const struct line_report *report)
{
	add_largest(out, report, "lines at peak", report->at_peak);
	add_growing(out, report);
}

void
lines_add_refusal(struct buffer *out, const struct line_report *report)
{
	const struct line_item *asker = &report->asked_by;
	if (asker->place) {
		buffer_add(out, "  asked at       ");
		add_place(out, report, asker->place);
		if (asker->inside[0].place) {
			buffer_add(out, "; inside it ");
			add_place(out, report, asker->inside[0].place);
		}
		buffer_add(out, "\n");
	}
	add_largest(out, report, "held by lines", report->now);
	add_growing(out, report);
}

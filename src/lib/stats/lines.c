#include "stats/lines.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/list.h"
#include "base/lock.h"
#include "base/object_pool.h"
#include "base/units.h"
#include "common/config.h"

/* Over all devices. Further lines share an entry, and further parts have none.
 */
#define LINE_LIMIT 4096
#define PART_LIMIT 16384

/* A graph that is kept spreads over many lines, so their sum is what counts. */
#define LEAST_LINE_GROWTH_BYTES MIB

#define READ_LIMIT_MS 100

struct amount_held {
	uint64_t bytes;
	uint64_t tensors;
};

/*
 * A new peak only raises the device's `peak_serial`. A tally that has not
 * changed since then still holds what it held at the peak, and saves that
 * before its next change.
 */
struct tally {
	struct hash_link link;
	struct tally *next; /* Of the device's lines, or of the line's parts. */
	const struct place *place;
	struct amount_held now;
	struct amount_held at_peak;
	uint64_t peak_serial;
};

struct line {
	struct tally tally;
	struct device_lines *device;
	struct tally *parts;
	uint64_t low_bytes; /* Since the trend's last sample. */
	struct trend trend;
	/* The most that it has had at a sample, and when it first had them. */
	uint64_t most_tensors;
	uint64_t most_tensors_step;
};

struct device_lines {
	struct device_lines *next;
	int ordinal;
	struct tally *lines;
	uint64_t live_bytes;
	uint64_t peak_bytes;
	uint64_t peak_serial;
	struct line_report at_exit;
};

struct tensor {
	struct hash_link link;
	uint64_t size_bytes;
	struct line *line;
	struct tally *part;
};

static struct line_source (*_Atomic finder)(void);

/* It guards all the rest. Only a tensor's record is ever freed. */
static struct mutex lock = MUTEX(LOCK_LEAF);
static struct device_lines *devices;
static struct hash lines;
static struct hash parts;
static struct hash tensors;
static struct object_pool tensor_records;
static struct trend empty_trend; /* Of a line that has never held anything. */
static uint64_t unsampled_steps;
static bool has_exited;

#define LINE_OF(pointer) CONTAINER_OF(pointer, struct line, tally)
#define TALLY_FOR_EACH(name, first)                                            \
	for (struct tally * (name) = (first); (name); (name) = (name)->next)

void lines_set_finder(struct line_source (*find)(void))
{
	finder = find;
}

static struct device_lines *
find_device_locked(int ordinal)
{
	struct device_lines *device = devices;
	while (device && device->ordinal != ordinal)
		device = device->next;
	return device;
}

static struct device_lines *
add_device_locked(int ordinal)
{
	struct device_lines *device = calloc(1, sizeof(*device));
	if (!device)
		return NULL;
	if (!devices)
		object_pool_init(&tensor_records, sizeof(struct tensor));
	device->ordinal = ordinal;
	device->next = devices;
	atomic_signal_fence(memory_order_release);
	devices = device;
	return device;
}

static uint64_t
key_of(int ordinal, const struct place *line, const struct place *inside)
{
	return (uint64_t)ordinal << 32 | line->id << 16 |
	       (inside ? inside->id : 0);
}

static struct tally *
find_tally(struct hash *table, uint64_t key)
{
	struct hash_link *link = hash_find(table, key);
	return link ? CONTAINER_OF(link, struct tally, link) : NULL;
}

/* A signal handler may walk the list at any moment. */
static void
publish(struct tally *tally, const struct place *place, struct tally **list)
{
	tally->place = place;
	tally->next = *list;
	atomic_signal_fence(memory_order_release);
	*list = tally;
}

static struct line *
line_locked(struct device_lines *device, const struct place *place)
{
	uint64_t key = key_of(device->ordinal, place, NULL);
	struct tally *tally = find_tally(&lines, key);
	if (!tally && lines.count >= LINE_LIMIT) {
		place = &place_other;
		key = key_of(device->ordinal, place, NULL);
		tally = find_tally(&lines, key);
	}
	if (tally)
		return LINE_OF(tally);

	struct line *line = calloc(1, sizeof(*line));
	if (!line)
		return NULL;
	line->device = device;
	line->trend = empty_trend;
	hash_insert(&lines, &line->tally.link, key);
	publish(&line->tally, place, &device->lines);
	return line;
}

static struct tally *
part_locked(struct line *line, const struct place *inside)
{
	uint64_t key = key_of(line->device->ordinal, line->tally.place, inside);
	struct tally *part = find_tally(&parts, key);
	if (part || parts.count == PART_LIMIT)
		return part;
	part = calloc(1, sizeof(*part));
	if (part) {
		hash_insert(&parts, &part->link, key);
		publish(part, inside, &line->parts);
	}
	return part;
}

static void
change_tally(struct tally *tally, const struct device_lines *device,
	     struct amount_held change)
{
	if (tally->peak_serial != device->peak_serial) {
		tally->at_peak = tally->now;
		tally->peak_serial = device->peak_serial;
	}
	tally->now.bytes += change.bytes;
	tally->now.tensors += change.tensors;
}

/* `sign` is 1 or -1. */
static void
count_locked(const struct tensor *tensor, int sign)
{
	struct line *line = tensor->line;
	struct device_lines *device = line->device;
	struct amount_held change = {tensor->size_bytes * (uint64_t)sign,
				     (uint64_t)sign};
	change_tally(&line->tally, device, change);
	if (tensor->part)
		change_tally(tensor->part, device, change);
	line->low_bytes = min_u64(line->low_bytes, line->tally.now.bytes);
	device->live_bytes += change.bytes;
	if (device->live_bytes > device->peak_bytes) {
		device->peak_bytes = device->live_bytes;
		device->peak_serial++;
	}
}

static void
remove_locked(uint64_t address)
{
	struct hash_link *link = hash_take(&tensors, address);
	if (!link)
		return;
	struct tensor *tensor = CONTAINER_OF(link, struct tensor, link);
	count_locked(tensor, -1);
	object_pool_give(&tensor_records, tensor);
}

void
lines_add_tensor(int ordinal, uint64_t address, uint64_t size_bytes,
		 struct line_source source)
{
	mutex_lock(&lock);
	/* A graph or a device's reset can free a tensor unseen. */
	remove_locked(address);
	struct device_lines *device = find_device_locked(ordinal);
	if (!device)
		device = add_device_locked(ordinal);
	struct line *line = device ? line_locked(device, source.line) : NULL;
	bool has_room = line && object_pool_reserve(&tensor_records, 1);
	if (has_room) {
		struct tensor *tensor = object_pool_take(&tensor_records);
		tensor->size_bytes = size_bytes;
		tensor->line = line;
		tensor->part =
			source.inside ? part_locked(line, source.inside) : NULL;
		hash_insert(&tensors, &tensor->link, address);
		count_locked(tensor, 1);
	}
	mutex_unlock(&lock);
	if (!has_room)
		WARN_ONCE(
			"the host is out of memory, so POOL_STACKS leaves some tensors out");
}

void
lines_remove_tensor(uint64_t address)
{
	mutex_lock(&lock);
	remove_locked(address);
	mutex_unlock(&lock);
}

static void
sample_locked(struct line *line, double seconds)
{
	trend_fill_span(&line->trend, seconds, line->low_bytes);
	line->low_bytes = line->tally.now.bytes;
	if (line->tally.now.tensors > line->most_tensors) {
		line->most_tensors = line->tally.now.tensors;
		line->most_tensors_step = line->trend.samples;
	}
}

/* A trend's spans keep doubling, so the lines are visited ever more rarely. */
void
lines_note_step(void)
{
	mutex_lock(&lock);
	if (!has_exited && ++unsampled_steps == trend_span_room(&empty_trend)) {
		double seconds = (double)clock_now_us() / 1e6;
		for (struct device_lines *at = devices; at; at = at->next)
			TALLY_FOR_EACH (tally, at->lines)
				sample_locked(LINE_OF(tally), seconds);
		trend_fill_span(&empty_trend, seconds, 0);
		unsampled_steps = 0;
	}
	mutex_unlock(&lock);
}

void
lines_restart_steps(void)
{
	mutex_lock(&lock);
	empty_trend = (struct trend){0};
	unsampled_steps = 0;
	for (struct device_lines *at = devices; at; at = at->next) {
		TALLY_FOR_EACH (tally, at->lines) {
			LINE_OF(tally)->trend = empty_trend;
			LINE_OF(tally)->most_tensors = 0;
		}
	}
	mutex_unlock(&lock);
}

static struct amount_held
held_by(const struct tally *tally, const struct device_lines *device,
	bool is_at_peak)
{
	return is_at_peak && tally->peak_serial == device->peak_serial
		       ? tally->at_peak
		       : tally->now;
}

/* The few with the highest scores above 0, highest first. */
struct ranking {
	int limit;
	int count;
	struct rank {
		uint64_t score;
		const struct tally *tally;
	} ranks[LINES_SHOWN + 1];
};

/* The lists have the newest first, so of equals the oldest comes first. */
static void
rank(struct ranking *ranking, const struct tally *tally, uint64_t score)
{
	if (score == 0)
		return;
	int i = ranking->count;
	for (; i > 0 && ranking->ranks[i - 1].score <= score; i--)
		ranking->ranks[i] = ranking->ranks[i - 1];
	ranking->ranks[i] = (struct rank){score, tally};
	ranking->count += ranking->count < ranking->limit;
}

static struct line_item
item_of(const struct line *line, bool is_at_peak)
{
	struct amount_held held =
		held_by(&line->tally, line->device, is_at_peak);
	struct line_item item = {.place = line->tally.place,
				 .live_bytes = held.bytes,
				 .tensors = held.tensors};
	struct ranking top = {.limit = LINES_INSIDE_SHOWN};
	TALLY_FOR_EACH (part, line->parts)
		rank(&top, part, held_by(part, line->device, is_at_peak).bytes);
	for (int i = 0; i < top.count; i++)
		item.inside[i] = (struct line_part){top.ranks[i].tally->place,
						    top.ranks[i].score};
	return item;
}

static void
list_largest(const struct device_lines *device, bool is_at_peak,
	     struct line_item items[LINES_SHOWN])
{
	struct ranking top = {.limit = LINES_SHOWN};
	TALLY_FOR_EACH (tally, device->lines)
		rank(&top, tally, held_by(tally, device, is_at_peak).bytes);
	for (int i = 0; i < top.count; i++)
		items[i] = item_of(LINE_OF(top.ranks[i].tally), is_at_peak);
}

/*
 * What was given back while the job still worked was no leak. A fixed number of
 * tensors that get longer, as in a text generator's cache, counts only while it
 * is held. So does anything at a refusal, which freed memory cannot have
 * caused.
 */
static uint64_t
grown_bytes(const struct line *line, bool is_refusal, struct growth *growth)
{
	if (!trend_climbs_by(&line->trend, LEAST_LINE_GROWTH_BYTES, growth))
		return 0;
	bool gains_tensors = line->most_tensors_step > line->trend.samples / 2;
	uint64_t kept_bytes = gains_tensors && !is_refusal
				      ? trend_latest_bytes(&line->trend)
				      : line->tally.now.bytes;
	return kept_bytes >= growth->to_bytes
		       ? growth->to_bytes - growth->from_bytes
		       : 0;
}

static void
list_growing(const struct device_lines *device, bool is_refusal,
	     struct line_report *report)
{
	struct ranking top = {.limit = LINES_GROWING_SHOWN};
	uint64_t total_bytes = 0;
	TALLY_FOR_EACH (tally, device->lines) {
		uint64_t bytes = grown_bytes(LINE_OF(tally), is_refusal,
					     &(struct growth){0});
		rank(&top, tally, bytes);
		total_bytes += bytes;
	}
	if (total_bytes < TREND_LEAST_GROWTH_BYTES)
		return;
	for (int i = 0; i < top.count; i++) {
		const struct line *line = LINE_OF(top.ranks[i].tally);
		report->growing[i] = item_of(line, false);
		grown_bytes(line, is_refusal, &report->growths[i]);
		if (!report->leak_line && line->tally.place->line > 0)
			report->leak_line = line->tally.place->label;
	}
}

static void
list_current(const struct device_lines *device, bool is_refusal,
	     struct line_report *report)
{
	list_largest(device, false, report->now);
	list_growing(device, is_refusal, report);
}

void
lines_note_exit(void)
{
	mutex_lock(&lock);
	for (struct device_lines *at = devices; at && !has_exited;
	     at = at->next)
		list_current(at, false, &at->at_exit);
	has_exited = true;
	mutex_unlock(&lock);
}

/* What the line holds already, and the library's line that asked, if any. */
static struct line_item
asker_of(const struct device_lines *device, struct line_source source)
{
	struct line_item item = {.place = source.line,
				 .inside[0].place = source.inside};
	TALLY_FOR_EACH (tally, device ? device->lines : NULL) {
		if (tally->place != source.line)
			continue;
		item.live_bytes = tally->now.bytes;
		item.tensors = tally->now.tensors;
		TALLY_FOR_EACH (part, LINE_OF(tally)->parts)
			if (part->place == source.inside)
				item.inside[0].live_bytes = part->now.bytes;
	}
	return item;
}

void
lines_read(int ordinal, enum line_moment moment, struct line_report *report)
{
	*report = (struct line_report){.is_on = settings.stacks};
	if (!report->is_on)
		return;
	bool is_refusal = moment == LINES_OF_REFUSAL;
	struct line_source asker =
		is_refusal && finder ? finder() : (struct line_source){0};

	/* A signal may have stopped the holder. The lists are whole even then.
	 */
	bool is_locked = mutex_lock_within(&lock, READ_LIMIT_MS);
	const struct device_lines *device = find_device_locked(ordinal);
	if (device && has_exited && !is_refusal)
		*report = device->at_exit;
	else if (device)
		list_current(device, is_refusal, report);
	if (device && !is_refusal) {
		report->peak_bytes = device->peak_bytes;
		list_largest(device, true, report->at_peak);
	}
	report->asked_by = asker_of(device, asker);
	if (is_locked)
		mutex_unlock(&lock);
	report->is_on = true;
	report->moment = moment;
}

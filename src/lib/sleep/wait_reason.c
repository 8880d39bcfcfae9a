#include "sleep/wait_reason.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/shortage.h"
#include "reclaim/prospect.h"

#define COMMAND_LIMIT 40

struct clause {
	char *text;
	size_t capacity;
};

/* A part that does not fit is left out whole. */
__attribute__((format(printf, 2, 3))) static void
add(struct clause clause, const char *format, ...)
{
	size_t length = strlen(clause.text);
	va_list arguments;
	va_start(arguments, format);
	int added = vsnprintf(clause.text + length, clause.capacity - length,
			      format, arguments);
	va_end(arguments);
	if (added < 0 || (size_t)added >= clause.capacity - length)
		clause.text[length] = '\0';
}

static void
add_holder(struct clause clause, const struct advice_neighbour *holder)
{
	const char *command = holder->command;
	for (const char *at = command; *at && *at != ' '; at++)
		if (*at == '/')
			command = at + 1;
	/* It is not cut inside a character. */
	size_t length = strnlen(command, COMMAND_LIMIT);
	while (length > 0 && (command[length] & 0xc0) == 0x80)
		length--;
	add(clause, "; pid %d (%.*s) holds %s", holder->pid, (int)length,
	    command, units_bytes(holder->held_bytes).text);
}

/* Small remainders are the processes' contexts. */
static void
add_holders(struct clause clause, struct device *device, bool are_members)
{
	struct advice_neighbours *all = calloc(1, sizeof(*all));
	if (!all)
		return;
	all->are_members = are_members;
	shortage_find_neighbours(device, all);
	const struct budget *budget = &device->budget;
	uint64_t unnamed_bytes = sub_saturating(
		budget->total_bytes, prospect_measure(device, NULL).card_bytes +
					     budget->held_bytes +
					     budget->overhead_bytes +
					     advice_neighbours_held_bytes(all));
	if (!are_members && unnamed_bytes > all->most_held[0].held_bytes &&
	    !all->most_held[ADVICE_NEIGHBOUR_LIMIT - 1].held_bytes)
		add(clause, "; a process without vrampool holds up to %s",
		    units_bytes(unnamed_bytes).text);
	for (int i = 0; i < ADVICE_NEIGHBOUR_LIMIT; i++)
		if (all->most_held[i].held_bytes > 0)
			add_holder(clause, &all->most_held[i]);
	free(all);
}

void
wait_reason_write(struct device *device, const struct verdict *verdict,
		  char *text, size_t capacity)
{
	struct clause clause = {text, capacity};
	uint64_t needed_bytes = device->budget.sleeping_bytes;
	bool is_group =
		verdict->group_lacking_bytes > verdict->card_lacking_bytes;
	uint64_t lacking_bytes =
		min_u64(needed_bytes, is_group ? verdict->group_lacking_bytes
					       : verdict->card_lacking_bytes);
	snprintf(text, capacity, "it needs %s on device %d",
		 units_bytes(needed_bytes).text, device->ordinal);
	if (lacking_bytes == 0)
		add(clause, ", which the driver refuses");
	else
		add(clause, ", where %s lacks %s",
		    is_group ? "its group" : "the card",
		    units_bytes(lacking_bytes).text);
	if (verdict->ahead_bytes > 0)
		add(clause, " and another job is ahead");
	add_holders(clause, device, is_group);
}

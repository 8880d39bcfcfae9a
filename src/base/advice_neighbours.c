#include "base/advice_neighbours.h"

#include <stdio.h>
#include <string.h>

static uint64_t
bytes_of(const struct advice_neighbour *neighbour, bool is_spare)
{
	return is_spare ? neighbour->spare_bytes : neighbour->held_bytes;
}

static void
insert(struct advice_neighbour *list, const struct advice_neighbour *neighbour,
       bool is_spare)
{
	for (int i = 0; i < ADVICE_NEIGHBOUR_LIMIT; i++)
		if (list[i].pid == neighbour->pid)
			return;
	for (int i = ADVICE_NEIGHBOUR_LIMIT - 1;
	     i >= 0 &&
	     bytes_of(neighbour, is_spare) > bytes_of(&list[i], is_spare);
	     i--) {
		if (i + 1 < ADVICE_NEIGHBOUR_LIMIT)
			list[i + 1] = list[i];
		list[i] = *neighbour;
	}
}

void
advice_add_neighbour(struct advice_neighbours *all,
		     const struct advice_neighbour *neighbour)
{
	if (all->are_members && !neighbour->is_member)
		return;
	if (*neighbour->cure.text)
		insert(all->most_spare, neighbour, true);
	insert(all->most_held, neighbour, false);
}

struct named {
	char text[ADVICE_NEIGHBOUR_LIMIT * (ADVICE_COMMAND_BYTES + 32)];
	uint64_t bytes;
};

static struct named
name(const struct advice_neighbour *list, uint64_t lacking_bytes, bool is_spare)
{
	struct named named = {"", 0};
	for (int i = 0; i < ADVICE_NEIGHBOUR_LIMIT && list[i].pid &&
			(i == 0 || named.bytes < lacking_bytes);
	     i++) {
		if (is_spare && strcmp(list[i].cure.text, list->cure.text) != 0)
			continue;
		size_t used = strlen(named.text);
		snprintf(named.text + used, sizeof(named.text) - used,
			 "%spid %d (%s)", i ? " and " : "", list[i].pid,
			 list[i].command);
		named.bytes += bytes_of(&list[i], is_spare);
	}
	return named;
}

uint64_t
advice_neighbours_spare_bytes(const struct advice_neighbours *all)
{
	return name(all->most_spare, UINT64_MAX, true).bytes;
}

uint64_t
advice_neighbours_held_bytes(const struct advice_neighbours *all)
{
	return name(all->most_held, UINT64_MAX, false).bytes;
}

struct advice
advice_for_spare_neighbours(const struct advice_neighbours *all,
			    uint64_t lacking_bytes, const char *remark)
{
	struct named named = name(all->most_spare, lacking_bytes, true);
	return advice_make(
		ADVICE_NEIGHBOUR_CACHE,
		(struct advice_values){.settings = all->most_spare->cure.text,
				       .who = named.text,
				       .size_bytes = named.bytes,
				       .remark = remark});
}

struct advice
advice_for_busy_neighbours(const struct advice_neighbours *all,
			   uint64_t lacking_bytes, const char *remark)
{
	struct named named = name(all->most_held, lacking_bytes, false);
	char remarks[ADVICE_TEXT_BYTES / 2];
	if (named.bytes < lacking_bytes) {
		snprintf(remarks, sizeof(remarks),
			 "other processes must give up %s as well%s%s",
			 units_bytes(lacking_bytes - named.bytes).text,
			 *remark ? "; " : "", remark);
		remark = remarks;
	}
	return advice_make(ADVICE_NEIGHBOUR_BUSY,
			   (struct advice_values){.who = named.text,
						  .size_bytes = named.bytes,
						  .remark = remark});
}

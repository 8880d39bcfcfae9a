#include "base/advice_neighbours.h"

#include <stdio.h>
#include <string.h>

enum share {
	SHARE_HELD,
	SHARE_SPARE,
	SHARE_RELEASABLE,
	SHARE_SLEEPABLE,
};

static uint64_t
bytes_of(const struct advice_neighbour *neighbour, enum share share)
{
	return share == SHARE_HELD         ? neighbour->held_bytes
	       : share == SHARE_SPARE      ? neighbour->spare_bytes
	       : share == SHARE_RELEASABLE ? neighbour->releasable_bytes
					   : neighbour->sleepable_bytes;
}

static void
insert(struct advice_neighbour *list, const struct advice_neighbour *neighbour,
       enum share share)
{
	for (int i = 0; i < ADVICE_NEIGHBOUR_LIMIT; i++)
		if (list[i].pid == neighbour->pid)
			return;
	for (int i = ADVICE_NEIGHBOUR_LIMIT - 1;
	     i >= 0 && bytes_of(neighbour, share) > bytes_of(&list[i], share);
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
		insert(all->most_spare, neighbour, SHARE_SPARE);
	insert(all->most_held, neighbour, SHARE_HELD);
}

struct named {
	char text[ADVICE_NEIGHBOUR_LIMIT * (ADVICE_COMMAND_BYTES + 32)];
	int pids[ADVICE_NEIGHBOUR_LIMIT];
	int count;
	uint64_t bytes;
};

static struct named
name(const struct advice_neighbour *list, uint64_t lacking_bytes,
     enum share share)
{
	struct named named = {.text = ""};
	for (int i = 0; i < ADVICE_NEIGHBOUR_LIMIT && list[i].pid &&
			(i == 0 || named.bytes < lacking_bytes);
	     i++) {
		if (bytes_of(&list[i], share) == 0 ||
		    (share == SHARE_SPARE &&
		     strcmp(list[i].cure.text, list->cure.text) != 0))
			continue;
		size_t used = strlen(named.text);
		snprintf(named.text + used, sizeof(named.text) - used,
			 "%spid %d (%s)", used ? " and " : "", list[i].pid,
			 list[i].command);
		named.pids[named.count++] = list[i].pid;
		named.bytes += bytes_of(&list[i], share);
	}
	return named;
}

static uint64_t
sum_bytes(const struct advice_neighbour *list, enum share share)
{
	uint64_t bytes = 0;
	for (int i = 0; i < ADVICE_NEIGHBOUR_LIMIT; i++)
		bytes += bytes_of(&list[i], share);
	return bytes;
}

uint64_t
advice_neighbours_spare_bytes(const struct advice_neighbours *all)
{
	return max_u64(sum_bytes(all->most_spare, SHARE_RELEASABLE),
		       name(all->most_spare, UINT64_MAX, SHARE_SPARE).bytes);
}

uint64_t
advice_neighbours_held_bytes(const struct advice_neighbours *all)
{
	return sum_bytes(all->most_held, SHARE_HELD);
}

static bool
is_enough(const struct advice_neighbour *list, uint64_t lacking_bytes,
	  enum share share)
{
	return lacking_bytes > 0 && sum_bytes(list, share) >= lacking_bytes;
}

bool
advice_neighbours_can_obey(const struct advice_neighbours *all,
			   uint64_t lacking_bytes)
{
	return is_enough(all->most_spare, lacking_bytes, SHARE_RELEASABLE) ||
	       is_enough(all->most_held, lacking_bytes, SHARE_SLEEPABLE);
}

struct advice
advice_to_command_neighbours(const struct advice_neighbours *all,
			     uint64_t lacking_bytes, const char *remark)
{
	bool releases =
		is_enough(all->most_spare, lacking_bytes, SHARE_RELEASABLE);
	struct named named =
		name(releases ? all->most_spare : all->most_held, lacking_bytes,
		     releases ? SHARE_RELEASABLE : SHARE_SLEEPABLE);
	struct advice_settings commands = {0};
	for (int i = 0; i < named.count; i++)
		advice_add_setting(&commands, "vrampool %s %d",
				   releases ? "release" : "sleep",
				   named.pids[i]);
	return advice_make(releases ? ADVICE_NEIGHBOUR_RELEASE
				    : ADVICE_NEIGHBOUR_SLEEP,
			   (struct advice_values){.settings = commands.text,
						  .who = named.text,
						  .size_bytes = named.bytes,
						  .remark = remark});
}

struct advice
advice_for_spare_neighbours(const struct advice_neighbours *all,
			    uint64_t lacking_bytes, const char *remark)
{
	struct named named = name(all->most_spare, lacking_bytes, SHARE_SPARE);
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
	struct named named = name(all->most_held, lacking_bytes, SHARE_HELD);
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

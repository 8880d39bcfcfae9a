/* list.h: a circular doubly linked list whose links live in its members. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define CONTAINER_OF(pointer, type, member)                                    \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Both a list's head and a member's link. An unlinked one points to itself. */
struct list {
	struct list *prev;
	struct list *next;
};

/* The body may remove `link`, but no other member. */
#define LIST_FOR_EACH(link, head)                                              \
	for (struct list * (link) = (head)->next, *link##_next = (link)->next; \
	     (link) != (head);                                                 \
	     (link) = link##_next, link##_next = (link)->next)

static inline void
list_init(struct list *list)
{
	list->prev = list;
	list->next = list;
}

static inline bool
list_is_empty(const struct list *list)
{
	return list->next == list;
}

static inline void
list_append(struct list *head, struct list *link)
{
	link->prev = head->prev;
	link->next = head;
	head->prev->next = link;
	head->prev = link;
}

static inline void
list_remove(struct list *link)
{
	link->prev->next = link->next;
	link->next->prev = link->prev;
	list_init(link);
}

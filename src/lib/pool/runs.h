/*
 * runs.h: the longest stretches of free memory that one request may use in the
 * vmm arena, and ways to make up its size from them. Nothing here changes the
 * pool, and what it gives is good only until something does.
 */
#pragma once

#include "pool/view.h"

/* Neighbouring free ranges, which may be in different bins. */
struct run {
	struct span span;
	struct range *first;
};

struct runs {
	uint64_t size_bytes; /* What is wanted. */
	uint64_t page_bytes;
	struct run *items; /* By address. */
	size_t count;
	uint64_t whole_bytes; /* In their whole pages. */
	/* The latest choice: home addresses, in the block's order. */
	struct span *chosen;
	size_t chosen_count;
	size_t chosen_capacity;
};

/* False without host memory. Else end with runs_destroy(). */
bool runs_list_locked(struct pool *pool, const struct pool_request *request,
		      struct runs *runs);
void runs_destroy(struct runs *runs);

/* The first run that ends above an address, or the end of the list. */
const struct run *runs_from(const struct runs *runs, uint64_t address);

/* It may be empty. */
static inline struct span
runs_whole_pages(const struct runs *runs, struct span span)
{
	uint64_t end = round_down(span.end, runs->page_bytes);
	return (struct span){
		min_u64(round_up(span.start, runs->page_bytes), end), end};
}

/* By their whole pages. */
void runs_sort_longest_first(const struct runs *runs, struct span *spans,
			     size_t count);

/* Begins a choice of up to that many spans. False without host memory. */
bool runs_reserve_choice(struct runs *runs, size_t count);

/* Chooses the start of the shortest run that is long enough. */
bool runs_choose_one(struct runs *runs);

/* Chooses a free part of a view. Returns its address there, or 0. */
uint64_t runs_choose_window(struct runs *runs, const struct view *view);

/* Chooses the parts of a new view. Returns the bytes that are lacking. */
uint64_t runs_choose_several(struct runs *runs);

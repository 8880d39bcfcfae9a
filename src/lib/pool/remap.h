/*
 * remap.h: an unused view whose pages are mostly free can serve a request once
 * the others are replaced, which is cheaper than a new view.
 */
#pragma once

#include "pool/runs.h"

/* The view that needs the fewest pages changed, if few enough; or NULL. */
struct view *remap_find_view(struct pool *pool, const struct runs *runs);

/* Chooses whole pages, of which `runs` must have enough. */
bool remap_choose(struct runs *runs, const struct view *view);

/*
 * view_suspend.h: takes live pages out of their views, and puts them back. The
 * pool is asleep, so nothing uses the views meanwhile.
 */
#pragma once

#include "pool/types.h"

/* After a failure, some of the pages may be suspended. */
CUresult views_suspend_locked(struct pool *pool, struct span home);

/* Maps the suspended pages whose homes have a page again. */
CUresult views_resume_locked(struct pool *pool);

#include "pool/view_suspend.h"

#include "pool/lookup.h"
#include "pool/sleep_repair.h"
#include "pool/view.h"

/* Part of a view, and the home addresses of its pages. */
struct alias {
	struct view *view;
	struct span span;
	uint64_t home_start;
};

static CUresult
visit_aliases_locked(struct pool *pool, struct span home,
		     CUresult (*visit)(struct pool *pool, struct alias alias))
{
	LIST_FOR_EACH (link, &pool->views.all) {
		struct view *view = view_of_link(link);
		uint64_t start = view->region.va.start;
		for (size_t i = 0; i < view->extent_count; i++) {
			struct span extent = view->extents[i];
			uint64_t low = max_u64(extent.start, home.start);
			uint64_t high = min_u64(extent.end, home.end);
			uint64_t offset = start - extent.start;
			struct alias alias = {
				view, {low + offset, high + offset}, low};
			CUresult result =
				low < high ? visit(pool, alias) : CUDA_SUCCESS;
			if (result != CUDA_SUCCESS)
				return result;
			start += span_bytes(extent);
		}
	}
	return CUDA_SUCCESS;
}

static CUresult
suspend_locked(struct pool *pool, struct alias alias)
{
	const struct vmm *vmm = &pool->pages.vmm;
	struct va_range *va = &alias.view->region.va;
	for (struct span rest = alias.span; rest.start < rest.end;) {
		struct span run = vmm_first_run(vmm, va, rest, vmm_is_present);
		CUresult result = vmm_unmap(run);
		if (result != CUDA_SUCCESS)
			return result;
		for (uint64_t at = run.start; at < run.end;
		     at += vmm->page_bytes)
			*vmm_page_at(vmm, va, at) = VIEW_SUSPENDED;
		rest.start = run.end;
	}
	return CUDA_SUCCESS;
}

CUresult
views_suspend_locked(struct pool *pool, struct span home)
{
	return visit_aliases_locked(pool, home, suspend_locked);
}

/* Every page of the alias is suspended. */
static CUresult
resume_run_locked(struct pool *pool, struct alias alias)
{
	struct vmm *vmm = &pool->pages.vmm;
	const struct va_range *home =
		&lookup_range_locked(pool, alias.home_start)->va;
	uint64_t offset = alias.span.start - alias.home_start;
	struct span rest = {alias.home_start, alias.span.end - offset};
	while (rest.start < rest.end) {
		struct span run =
			vmm_first_run(vmm, home, rest, vmm_is_present);
		struct span span = {run.start + offset, run.end + offset};
		const CUmemGenericAllocationHandle *pages =
			vmm_page_at(vmm, home, run.start);
		CUresult result = sleep_map_locked(pool, span, pages);
		if (result != CUDA_SUCCESS)
			return result;
		vmm_enter(vmm, &alias.view->region.va, span, pages,
			  vmm->page_bytes);
		rest.start = run.end;
	}
	return CUDA_SUCCESS;
}

static CUresult
resume_locked(struct pool *pool, struct alias alias)
{
	CUresult result = CUDA_SUCCESS;
	for (struct span rest = alias.span, run;
	     result == CUDA_SUCCESS &&
	     span_bytes(run = vmm_first_run(&pool->pages.vmm,
					    &alias.view->region.va, rest,
					    vmm_is_asleep)) > 0;
	     rest.start = run.end)
		result = resume_run_locked(
			pool, (struct alias){alias.view, run,
					     alias.home_start + run.start -
						     alias.span.start});
	return result;
}

CUresult
views_resume_locked(struct pool *pool)
{
	return visit_aliases_locked(pool, (struct span){0, UINT64_MAX},
				    resume_locked);
}

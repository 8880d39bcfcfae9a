/* exports.c: the driver's symbols, and the lookups that hand them out. */
#include <string.h>

#include "../variadic.h"
#include "calls.h"
#include "counts.h"
#include "future.h"
#include "settings.h"

/* Per-thread default streams are no older than this. */
#define PER_THREAD_SINCE 7000

enum {
#define ROW(form, name, suffix, since, rules, ...)                             \
	RULES_##name##suffix = (rules),
#include "../entry_points.inc"
#undef ROW
};

/*
 * call_enter() for a call with no rules and no lock, where no check can fail. A
 * real runtime finds its context in a few instructions, and ours asks the
 * driver.
 */
static inline bool
enter_at_once(enum row row, bool per_thread_default)
{
	struct caller *self = caller_self();
	if (call_obstacle_count || !self->counts || self->in_host_function ||
	    call_rows[row].since > settings.driver_version)
		return false;
	counts_add(self, row);
	self->row = row;
	self->per_thread_default = per_thread_default;
	return true;
}

/*
 * The symbols get their names from assembler labels, because cuda.h renames
 * many of them by macro, and differently in each version.
 */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */
#define PARAMETER(number, type) type argument_##number
#define ARGUMENT(number, type) argument_##number

#define DEFINE(id, symbol, per_thread, function, parameters, arguments)        \
	__attribute__((visibility("default")))                                 \
	CUresult export_##symbol parameters __asm__("cu" #symbol);             \
	CUresult export_##symbol parameters                                    \
	{                                                                      \
		if ((int)RULES_##id == UNLOCKED &&                             \
		    enter_at_once(ROW_##id, per_thread))                       \
			return function arguments;                             \
		TRY(call_enter(ROW_##id, per_thread));                         \
		CUresult result = function arguments;                          \
		call_leave(ROW_##id);                                          \
		return result;                                                 \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

#define DEFINE_AS(id, symbol, per_thread, function, ...)                       \
	DEFINE(id, symbol, per_thread, function,                               \
	       (EACH(PARAMETER, __VA_ARGS__)), (EACH(ARGUMENT, __VA_ARGS__)))
#define DEFINE_NOARG(id, function, ...)                                        \
	DEFINE(id, id, false, function, (void), ())
#define DEFINE_PLAIN(id, ...) DEFINE_AS(id, id, false, __VA_ARGS__)
#define DEFINE_PTSZ(id, ...)                                                   \
	DEFINE_PLAIN(id, __VA_ARGS__)                                          \
	DEFINE_AS(id, id##_ptsz, true, __VA_ARGS__)
#define DEFINE_PTDS(id, ...)                                                   \
	DEFINE_PLAIN(id, __VA_ARGS__)                                          \
	DEFINE_AS(id, id##_ptds, true, __VA_ARGS__)

#define ROW(form, name, suffix, since, rules, ...)                             \
	DEFINE_##form(name##suffix, __VA_ARGS__)
#include "../entry_points.inc"
#undef ROW

#define PER_THREAD_NOARG(id) NULL
#define PER_THREAD_PLAIN(id) NULL
#define PER_THREAD_PTSZ(id) (void *)export_##id##_ptsz
#define PER_THREAD_PTDS(id) (void *)export_##id##_ptds

static const struct {
	void *legacy;
	void *per_thread;
} addresses[ROW_COUNT] = {
#define ROW(form, name, suffix, ...)                                           \
	{(void *)export_##name##suffix, PER_THREAD_##form(name##suffix)},
#include "../entry_points.inc"
#undef ROW
};

CUresult
exports_find(const char *name, void **function, int version, cuuint64_t flags,
	     CUdriverProcAddressQueryResult *status)
{
	if (!name || !function ||
	    flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)
		return CUDA_ERROR_INVALID_VALUE;
	*function = NULL;
	if (version > settings.driver_version)
		return CUDA_ERROR_INVALID_VALUE;

	bool per_thread =
		flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM &&
		version >= PER_THREAD_SINCE;
	CUdriverProcAddressQueryResult found =
		CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
	for (int row = 0; row < ROW_COUNT; row++) {
		const struct row_facts *facts = &call_rows[row];
		if (facts->since > settings.driver_version ||
		    strcmp(facts->name, name) != 0)
			continue;
		if (facts->since <= version) {
			found = CU_GET_PROC_ADDRESS_SUCCESS;
			*function = per_thread && addresses[row].per_thread
					    ? addresses[row].per_thread
					    : addresses[row].legacy;
		} else if (!*function) {
			found = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
		}
	}
	if (found == CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND &&
	    (*function = future_find(name)))
		found = CU_GET_PROC_ADDRESS_SUCCESS;
	if (status)
		*status = found;
	return CUDA_SUCCESS;
}

CUresult
exports_find_v1(const char *name, void **function, int version,
		cuuint64_t flags)
{
	return exports_find(name, function, version, flags, NULL);
}

CUresult
exports_refuse_table(const void **table, const CUuuid *id)
{
	(void)id;
	if (table)
		*table = NULL;
	return CUDA_ERROR_NOT_SUPPORTED;
}

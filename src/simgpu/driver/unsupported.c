/* unsupported.c: calls that must exist, but that the simulated GPU refuses. */
#include "../variadic.h"
#include "calls.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */
#define IGNORED(number, type) __attribute__((unused)) type ignored_##number
#define REFUSES(function, ...)                                                 \
	CUresult function(EACH(IGNORED, __VA_ARGS__))                          \
	{                                                                      \
		return CUDA_ERROR_NOT_SUPPORTED;                               \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
REFUSES(refuse_link, unsigned, CUjit_option *, void **, CUlinkState *)
REFUSES(refuse_link_data, CUlinkState, CUjitInputType, void *, size_t,
	const char *, unsigned, CUjit_option *, void **)
REFUSES(refuse_link_end, CUlinkState, void **, size_t *)
REFUSES(refuse_range_handle, void *, CUdeviceptr, size_t, CUmemRangeHandleType,
	unsigned long long)
REFUSES(refuse_tensor_map, CUtensorMap *, CUtensorMapDataType, cuuint32_t,
	void *, const cuuint64_t *, const cuuint64_t *, const cuuint32_t *,
	const cuuint32_t *, CUtensorMapInterleave, CUtensorMapSwizzle,
	CUtensorMapL2promotion, CUtensorMapFloatOOBfill)

/* errors.c: the names and descriptions of results. */
#include "calls.h"

static const struct {
	CUresult code;
	const char *name;
	const char *description;
} errors[] = {
#define ERROR(driver, runtime, description) {driver, #driver, description},
#include "../errors.inc"
#undef ERROR
};

static CUresult
describe(CUresult code, bool by_name, const char **text)
{
	if (!text)
		return CUDA_ERROR_INVALID_VALUE;
	for (size_t i = 0; i < LENGTH(errors); i++) {
		if (errors[i].code == code) {
			*text = by_name ? errors[i].name
					: errors[i].description;
			return CUDA_SUCCESS;
		}
	}
	*text = NULL;
	return CUDA_ERROR_INVALID_VALUE;
}

CUresult
error_name(CUresult code, const char **text)
{
	return describe(code, true, text);
}

CUresult
error_string(CUresult code, const char **text)
{
	return describe(code, false, text);
}

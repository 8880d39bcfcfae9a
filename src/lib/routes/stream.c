/* The making of streams, which tells a framework's virtual devices apart. */
#include "frameworks/own_limit.h"
#include "routes/routes.h"

static CUresult
note(CUresult result, const CUstream *stream)
{
	if (result == CUDA_SUCCESS && own_limit_exists())
		own_limit_note_stream(*stream);
	return result;
}

CUresult
route_stream_create(CUstream *stream, unsigned flags)
{
	return note(driver.stream_create(stream, flags), stream);
}

CUresult
route_stream_create_with_priority(CUstream *stream, unsigned flags,
				  int priority)
{
	return note(driver.stream_create_with_priority(stream, flags, priority),
		    stream);
}

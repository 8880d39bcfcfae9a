#include "resource.h"

#include <string.h>

#include "context.h"
#include "device.h"
#include "handles.h"

/* Older headers lack all of these. */
#define TYPE_MULTIPROCESSORS 1
#define SPLIT_IGNORES_COSCHEDULING 1U
#define SPLIT_FLAGS 3U
#define INVALID_RESOURCE_TYPE ((CUresult)914)
#define INVALID_RESOURCE_CONFIGURATION ((CUresult)915)

/* The header's figures for compute capability 8. */
#define SMALLEST_GROUP 4
#define GROUP_STEP 2

/* CUdevResource. The driver has the bytes between the type and the count. */
struct resource {
	unsigned type;
	int device;
	uint64_t split_id; /* 0 unless a split made it. */
	uint8_t unused[80];
	unsigned count;
	unsigned smallest_group;
	unsigned group_step;
	uint8_t unused_after[36];
};

_Static_assert(sizeof(struct resource) == 144, "the size of CUdevResource");

static struct resource
load(const struct CUdevResource_st *array, size_t index)
{
	struct resource resource;
	memcpy(&resource, (const char *)array + index * sizeof(resource),
	       sizeof(resource));
	return resource;
}

static void
store(struct CUdevResource_st *array, size_t index, int device, unsigned count,
      uint64_t split_id)
{
	struct resource resource = {
		.type = count ? TYPE_MULTIPROCESSORS : 0,
		.device = device,
		.split_id = split_id,
		.count = count,
		.smallest_group = SMALLEST_GROUP,
		.group_step = GROUP_STEP,
	};
	memcpy((char *)array + index * sizeof(resource), &resource,
	       sizeof(resource));
}

static CUresult
answer_with(struct CUdevResource_st *answer, unsigned type, int device,
	    unsigned count)
{
	TRY(device_check_query(answer, device));
	if (type != TYPE_MULTIPROCESSORS)
		return INVALID_RESOURCE_TYPE;
	store(answer, 0, device, count, 0);
	return CUDA_SUCCESS;
}

CUresult
resource_of_device(CUdevice device, struct CUdevResource_st *answer,
		   unsigned type)
{
	return answer_with(answer, type, device, MULTIPROCESSORS);
}

CUresult
resource_of_context(CUcontext handle, struct CUdevResource_st *answer,
		    unsigned type)
{
	struct context *context;
	TRY(context_find_scope(handle, &context));
	return answer_with(answer, type, context->device,
			   context->green_handle ? context->multiprocessors
						 : MULTIPROCESSORS);
}

CUresult
resource_split(struct CUdevResource_st *groups, unsigned *group_count,
	       const struct CUdevResource_st *input,
	       struct CUdevResource_st *remainder, unsigned flags,
	       unsigned least)
{
	if (!group_count || !input || flags & ~SPLIT_FLAGS)
		return CUDA_ERROR_INVALID_VALUE;
	struct resource whole = load(input, 0);
	if (whole.type != TYPE_MULTIPROCESSORS)
		return INVALID_RESOURCE_TYPE;
	if (whole.split_id || least > whole.count)
		return INVALID_RESOURCE_CONFIGURATION;

	unsigned smallest = flags & SPLIT_IGNORES_COSCHEDULING ? GROUP_STEP
							       : SMALLEST_GROUP;
	unsigned size = (unsigned)round_up(larger(least, smallest), GROUP_STEP);
	unsigned count = whole.count / size;
	if (groups) {
		uint64_t id = unique_id();
		count = (unsigned)smaller(count, *group_count);
		for (unsigned i = 0; i < count; i++)
			store(groups, i, whole.device, size, id);
		if (remainder)
			store(remainder, 0, whole.device,
			      whole.count - count * size, id);
	}
	*group_count = count;
	return CUDA_SUCCESS;
}

CUresult
resource_describe(struct CUdevResourceDesc_st **handle,
		  struct CUdevResource_st *resources, unsigned count)
{
	if (!handle || !resources || !count)
		return CUDA_ERROR_INVALID_VALUE;
	struct resource first = load(resources, 0);
	unsigned sum = 0;
	for (unsigned i = 0; i < count; i++) {
		struct resource part = load(resources, i);
		if (part.type != TYPE_MULTIPROCESSORS)
			return INVALID_RESOURCE_TYPE;
		if (i && (!part.split_id || part.split_id != first.split_id))
			return INVALID_RESOURCE_CONFIGURATION;
		sum += part.count;
	}
	struct descriptor *descriptor = must_calloc(1, sizeof(*descriptor));
	*descriptor = (struct descriptor){first.device, sum};
	*handle = handle_open(HANDLE_RESOURCES, descriptor, NULL);
	return CUDA_SUCCESS;
}

#include "context.h"

#include <stdlib.h>
#include <string.h>

#include "capture.h"
#include "device.h"
#include "handles.h"
#include "memory.h"
#include "pool.h"
#include "settings.h"
#include "stream.h"

#define STACK_DEPTH 64

struct list contexts;

static _Thread_local struct {
	struct context *top; /* Each access is a call, so this one saves one. */
	int depth;
	struct context *entries[STACK_DEPTH];
} stack;

/* With SIMGPU_REUSE_CONTEXTS, the next context takes its place. */
static struct context *last_destroyed;

static struct context *
top_of_stack(void)
{
	return stack.top;
}

static void
set_depth(int depth)
{
	stack.depth = depth;
	stack.top = depth ? stack.entries[depth - 1] : NULL;
}

static void
push(struct context *context)
{
	stack.entries[stack.depth] = context;
	set_depth(stack.depth + 1);
}

struct context *
context_current(void)
{
	struct context *top = top_of_stack();
	return top ? top->owner : NULL;
}

CUresult
context_find_scope(CUcontext handle, struct context **found)
{
	*found =
		handle ? handle_object(HANDLE_CONTEXT, handle) : top_of_stack();
	if (!*found)
		return CUDA_ERROR_INVALID_CONTEXT;
	return (*found)->id ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult
context_find(CUcontext handle, struct context **found)
{
	TRY(context_find_scope(handle, found));
	*found = (*found)->owner;
	return CUDA_SUCCESS;
}

CUresult
context_find_usable(CUcontext handle, struct context **found)
{
	TRY(context_find(handle, found));
	return (*found)->fault;
}

void
context_possess(struct context *context, struct possession *possession,
		void (*destroy)(struct possession *possession))
{
	possession->destroy = destroy;
	list_add(&context->possessions, &possession->link);
}

void
context_wait(struct context *context)
{
	struct fence fence = {0};
	fence_add_context(&fence, context);
	fence_run(&fence, RUN_WAITING);
	fence_clear(&fence);
}

struct context *
context_new(int device, struct context *owner)
{
	struct context *context = must_calloc(1, sizeof(*context));
	context->device = device;
	context->owner = owner ? owner : context;
	context->handle = handle_open(HANDLE_CONTEXT, context, NULL);
	list_add(&contexts, &context->link);
	return context;
}

static CUresult
activate(struct context *context)
{
	if (!memory_charge(context->device, settings.context_bytes))
		return CUDA_ERROR_OUT_OF_MEMORY;
	context->legacy_stream = stream_new(context, CU_STREAM_DEFAULT);
	context->id = unique_id();
	return CUDA_SUCCESS;
}

static void
deactivate(struct context *context)
{
	/* Other threads may queue more while the wait drops the lock. */
	while (context->busy_streams.first)
		context_wait(context);
	if (context->id)
		memory_credit(context->device, settings.context_bytes);
	context->id = 0;
	LIST_FOR_EACH (link, &context->possessions) {
		struct possession *possession =
			CONTAINER(link, struct possession, link);
		possession->destroy(possession);
	}
	context->legacy_stream = NULL;
	context->gate = NULL;
	context->attachments = 0;
	memset(context->limits, 0, sizeof(context->limits));
	context->fault = CUDA_SUCCESS;
	free(context->peer_ids);
	context->peer_ids = NULL;
	context->peer_count = 0;
}

static CUresult
find_primary(CUdevice device, struct context **found)
{
	static struct context **primaries;
	if (!device_exists(device))
		return CUDA_ERROR_INVALID_DEVICE;
	if (!primaries)
		primaries = must_calloc((size_t)device_count, sizeof(void *));
	if (!primaries[device]) {
		primaries[device] = context_new(device, NULL);
		primaries[device]->primary = true;
	}
	*found = primaries[device];
	return CUDA_SUCCESS;
}

CUresult
primary_retain(CUcontext *handle, CUdevice device)
{
	struct context *context;
	TRY(find_primary(device, &context));
	if (!handle)
		return CUDA_ERROR_INVALID_VALUE;
	if (!context->id)
		TRY(activate(context));
	context->retains++;
	*handle = context->handle;
	return CUDA_SUCCESS;
}

CUresult
primary_release(CUdevice device)
{
	struct context *context;
	TRY(find_primary(device, &context));
	if (!context->retains)
		return CUDA_ERROR_INVALID_CONTEXT;
	/* Another thread may retain it during the wait, and so keep it. */
	while (context->retains == 1 && context->busy_streams.first)
		context_wait(context);
	if (context->retains && --context->retains == 0)
		deactivate(context);
	return CUDA_SUCCESS;
}

CUresult
primary_reset(CUdevice device)
{
	struct context *context;
	TRY(find_primary(device, &context));
	deactivate(context);
	return CUDA_SUCCESS;
}

CUresult
primary_set_flags(CUdevice device, unsigned flags)
{
	struct context *context;
	TRY(find_primary(device, &context));
	if (flags & ~(unsigned)CU_CTX_FLAGS_MASK)
		return CUDA_ERROR_INVALID_VALUE;
	context->flags = flags;
	return CUDA_SUCCESS;
}

CUresult
primary_get_state(CUdevice device, unsigned *flags, int *active)
{
	struct context *context;
	TRY(find_primary(device, &context));
	if (!flags || !active)
		return CUDA_ERROR_INVALID_VALUE;
	*flags = context->flags;
	*active = context->id != 0;
	return CUDA_SUCCESS;
}

CUresult
context_create(CUcontext *handle, unsigned flags, CUdevice device)
{
	TRY(device_check_query(handle, device));
	if (flags & ~(unsigned)CU_CTX_FLAGS_MASK)
		return CUDA_ERROR_INVALID_VALUE;
	if (stack.depth == STACK_DEPTH)
		return CUDA_ERROR_OUT_OF_MEMORY;
	struct context *context =
		last_destroyed ? last_destroyed : context_new(device, NULL);
	context->device = device;
	context->flags = flags;
	context->is_for_graphics = false;
	TRY(activate(context));
	last_destroyed = NULL;
	*handle = context->handle;
	return context_push(context->handle);
}

/* Affinity limits where kernels compute, and here they do not. */
CUresult
context_create_v3(CUcontext *handle, CUexecAffinityParam *affinities, int count,
		  unsigned flags, CUdevice device)
{
	if (count < 0 || (count && !affinities))
		return CUDA_ERROR_INVALID_VALUE;
	return context_create(handle, flags, device);
}

CUresult
context_create_v4(CUcontext *handle, struct CUctxCreateParams_st *parameters,
		  unsigned flags, CUdevice device)
{
	/* CUctxCreateParams, which older headers lack. */
	struct {
		CUexecAffinityParam *affinities;
		int count;
		void *graphics;
	} given = {0};
	if (parameters)
		memcpy(&given, parameters, sizeof(given));
	TRY(context_create_v3(handle, given.affinities, given.count, flags,
			      device));
	context_current()->is_for_graphics = given.graphics != NULL;
	return CUDA_SUCCESS;
}

CUresult
context_destroy(CUcontext handle)
{
	struct context *context;
	if (!handle)
		return CUDA_ERROR_INVALID_VALUE;
	TRY(context_find(handle, &context));
	if (context->primary)
		return CUDA_ERROR_INVALID_CONTEXT;
	deactivate(context);
	if (context_current() == context)
		set_depth(stack.depth - 1);
	if (settings.reuses_contexts)
		last_destroyed = context;
	return CUDA_SUCCESS;
}

CUresult
context_attach(CUcontext *handle, unsigned flags)
{
	struct context *context;
	if (!handle || flags)
		return CUDA_ERROR_INVALID_VALUE;
	TRY(context_find_scope(NULL, &context));
	context->attachments++;
	*handle = context->handle;
	return CUDA_SUCCESS;
}

/* The use that cuCtxCreate counts is the last to go. */
CUresult
context_detach(CUcontext handle)
{
	struct context *context;
	TRY(context_find_scope(NULL, &context));
	if (context->handle != handle)
		return CUDA_ERROR_INVALID_CONTEXT;
	if (!context->attachments)
		return context_destroy(handle);
	context->attachments--;
	return CUDA_SUCCESS;
}

CUresult
context_get_current(CUcontext *handle)
{
	if (!handle)
		return CUDA_ERROR_INVALID_VALUE;
	struct context *context = top_of_stack();
	*handle = context ? context->handle : NULL;
	return CUDA_SUCCESS;
}

/* A primary context keeps its handle through a reset, and may be current. */
static struct context *
find_bindable(CUcontext handle)
{
	struct context *context = handle_object(HANDLE_CONTEXT, handle);
	return context && (context->primary || context->id) ? context : NULL;
}

CUresult
context_set_current(CUcontext handle)
{
	struct context *context = find_bindable(handle);
	if (handle && !context)
		return CUDA_ERROR_INVALID_CONTEXT;
	if (stack.depth)
		set_depth(stack.depth - 1);
	if (context)
		push(context);
	return CUDA_SUCCESS;
}

CUresult
context_push(CUcontext handle)
{
	struct context *context = find_bindable(handle);
	if (!context)
		return handle ? CUDA_ERROR_INVALID_CONTEXT
			      : CUDA_ERROR_INVALID_VALUE;
	if (stack.depth == STACK_DEPTH)
		return CUDA_ERROR_OUT_OF_MEMORY;
	push(context);
	return CUDA_SUCCESS;
}

CUresult
context_pop(CUcontext *handle)
{
	if (!stack.depth)
		return CUDA_ERROR_INVALID_CONTEXT;
	set_depth(stack.depth - 1);
	if (handle)
		*handle = stack.entries[stack.depth]->handle;
	return CUDA_SUCCESS;
}

static CUresult
find_for_query(CUcontext handle, const void *answer, struct context **found)
{
	return answer ? context_find_scope(handle, found)
		      : CUDA_ERROR_INVALID_VALUE;
}

CUresult
context_get_device(CUdevice *device, CUcontext handle)
{
	struct context *context;
	TRY(find_for_query(handle, device, &context));
	*device = context->device;
	return CUDA_SUCCESS;
}

CUresult
context_get_current_device(CUdevice *device)
{
	return context_get_device(device, NULL);
}

CUresult
context_get_id(CUcontext handle, unsigned long long *id)
{
	struct context *context;
	TRY(find_for_query(handle, id, &context));
	*id = context->id;
	return CUDA_SUCCESS;
}

CUresult
context_get_flags(unsigned *flags)
{
	struct context *context;
	TRY(find_for_query(NULL, flags, &context));
	*flags = context->owner->flags;
	return CUDA_SUCCESS;
}

CUresult
context_synchronize(CUcontext handle)
{
	struct context *context;
	TRY(context_find_scope(handle, &context));
	TRY(context->owner->fault);
	TRY(capture_check_context(context));
	context_wait(context);
	pools_release_excess();
	return context->owner->fault;
}

CUresult
context_synchronize_current(void)
{
	return context_synchronize(NULL);
}

/* Peers are kept by id, so that a reset of either side ends the access. */
static uint64_t *
find_peer(const struct context *context, const struct context *peer)
{
	for (size_t i = 0; i < context->peer_count; i++) {
		if (context->peer_ids[i] == peer->id)
			return &context->peer_ids[i];
	}
	return NULL;
}

bool
context_has_peer(const struct context *context, const struct context *peer)
{
	return find_peer(context, peer) != NULL;
}

CUresult
context_enable_peer(CUcontext handle, unsigned flags)
{
	struct context *context;
	struct context *peer;
	if (!handle || flags)
		return CUDA_ERROR_INVALID_VALUE;
	TRY(context_find(NULL, &context));
	TRY(context_find(handle, &peer));
	if (context->device == peer->device ||
	    !device_reaches(context->device, peer->device))
		return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
	if (find_peer(context, peer))
		return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
	context->peer_ids = must_realloc(
		context->peer_ids, context->peer_count + 1, sizeof(uint64_t));
	context->peer_ids[context->peer_count++] = peer->id;
	return CUDA_SUCCESS;
}

CUresult
context_disable_peer(CUcontext handle)
{
	struct context *context;
	struct context *peer;
	if (!handle)
		return CUDA_ERROR_INVALID_VALUE;
	TRY(context_find(NULL, &context));
	TRY(context_find(handle, &peer));
	uint64_t *id = find_peer(context, peer);
	if (!id)
		return CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
	*id = context->peer_ids[--context->peer_count];
	return CUDA_SUCCESS;
}

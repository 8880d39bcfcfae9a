/* charge.c: room that the driver takes on a card for a context's own needs. */
#include "context.h"
#include "memory.h"

void
charge_clear(struct charge *charge)
{
	if (charge->bytes)
		memory_credit(charge->device, charge->bytes);
	charge->bytes = 0;
	list_remove(&charge->possession.link);
}

static void
destroy(struct possession *possession)
{
	charge_clear(CONTAINER(possession, struct charge, possession));
}

CUresult
charge_set(struct charge *charge, struct context *context, uint64_t bytes)
{
	if (bytes < charge->bytes)
		memory_credit(context->device, charge->bytes - bytes);
	else if (!memory_charge(context->device, bytes - charge->bytes))
		return CUDA_ERROR_OUT_OF_MEMORY;
	charge->device = context->device;
	charge->bytes = bytes;
	list_remove(&charge->possession.link);
	context_possess(context, &charge->possession, destroy);
	return CUDA_SUCCESS;
}

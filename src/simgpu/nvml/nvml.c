/*
 * nvml.c: the stand-in for NVML. Like NVIDIA's, it sees every card whatever
 * CUDA_VISIBLE_DEVICES says, and starts no CUDA, so the caller may still fork.
 */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "call.h"

static atomic_int starts;

EXPORTED int
nvmlInit_v2(void)
{
	if (simgpu_card_count() == 0)
		return DRIVER_NOT_LOADED;
	starts++;
	return SUCCESS;
}

EXPORTED int
nvmlInit(void)
{
	return nvmlInit_v2();
}

EXPORTED int
nvmlInitWithFlags(unsigned flags)
{
	(void)flags;
	return nvmlInit_v2();
}

EXPORTED int
nvmlShutdown(void)
{
	if (starts == 0)
		return UNINITIALIZED;
	starts--;
	return SUCCESS;
}

EXPORTED const char *
nvmlErrorString(int status)
{
	switch (status) {
	case SUCCESS:
		return "success";
	case UNINITIALIZED:
		return "NVML is not initialised";
	case NOT_SUPPORTED:
		return "not supported by the simulated GPU";
	case DRIVER_NOT_LOADED:
		return "the driver is not loaded";
	default:
		return "an argument is not valid";
	}
}

int
call_check(const void *answer)
{
	if (starts == 0)
		return UNINITIALIZED;
	return answer ? SUCCESS : INVALID_ARGUMENT;
}

int
call_give_text(char *answer, unsigned capacity, const char *text)
{
	TRY(call_check(answer));
	if (strlen(text) >= capacity)
		return INSUFFICIENT_SIZE;
	snprintf(answer, capacity, "%s", text);
	return SUCCESS;
}

int
call_check_card(uintptr_t handle)
{
	if (starts == 0)
		return UNINITIALIZED;
	if (handle == 0 || handle > (uintptr_t)simgpu_card_count())
		return INVALID_ARGUMENT;
	return SUCCESS;
}

int
call_check_query(uintptr_t handle, const void *answer)
{
	TRY(call_check(answer));
	return call_check_card(handle);
}

int
call_read_card(uintptr_t handle, const void *answer, struct simgpu_card *card)
{
	TRY(call_check_query(handle, answer));
	simgpu_read_card((int)handle - 1, card);
	return SUCCESS;
}

EXPORTED int
nvmlSystemGetDriverVersion(char *text, unsigned capacity)
{
	return call_give_text(text, capacity, "580.0.0");
}

EXPORTED int
nvmlSystemGetCudaDriverVersion_v2(int *version)
{
	return cuDriverGetVersion(version) ? INVALID_ARGUMENT : SUCCESS;
}

EXPORTED int
nvmlSystemGetCudaDriverVersion(int *version)
{
	return nvmlSystemGetCudaDriverVersion_v2(version);
}

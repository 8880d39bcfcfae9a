#include "driver/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/elf.h"

struct driver driver;

static atomic_bool is_loaded;

static CUresult
not_supported(void)
{
	return CUDA_ERROR_NOT_SUPPORTED;
}

static CUresult
lacks_driver(void)
{
	return CUDA_ERROR_SHARED_OBJECT_INIT_FAILED;
}

static void
fill_field(void *field, const char *symbol)
{
	void *function = elf_symbol(DRIVER_SONAME, symbol);
	if (!function)
		function = (void *)not_supported;
	memcpy(field, &function, sizeof(function));
}

static void
fill_table(void)
{
#define DRIVER(field, name, suffix, version)                                   \
	fill_field(&driver.field, #name #suffix);
#include "driver/driver.def"
	is_loaded = true;
}

bool
driver_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	if (is_loaded)
		return true;
	/* A framework's own stub may call our export before any dlopen(). */
	if (!elf_symbol(DRIVER_SONAME, "cuInit") &&
	    !dlopen(DRIVER_SONAME, RTLD_LAZY | RTLD_NODELETE))
		return false;
	pthread_once(&once, fill_table);
	return true;
}

bool
driver_is_loaded(void)
{
	return is_loaded;
}

void *
driver_stand_in(void)
{
	return is_loaded ? (void *)not_supported : (void *)lacks_driver;
}

void
driver_pin(void)
{
	static atomic_bool is_pinned;
	if (!is_pinned && elf_keep(DRIVER_SONAME))
		is_pinned = true;
}

const char *
driver_error_name(CUresult result)
{
	const char *name = NULL;
	if (driver.get_error_name(result, &name) != CUDA_SUCCESS || !name)
		return "an unknown error";
	return name;
}

void
driver_uuid(int device, char text[DRIVER_UUID_BYTES])
{
	CUuuid uuid;
	*text = '\0';
	if (driver.device_uuid(&uuid, device) == CUDA_SUCCESS)
		uuid_format(uuid.bytes, text);
}

int
driver_attribute(int device, CUdevice_attribute attribute)
{
	int value = 0;
	if (driver.device_attribute(&value, attribute, device) != CUDA_SUCCESS)
		return 0;
	return value;
}

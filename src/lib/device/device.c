#include "device/device.h"

#include "base/message.h"

static struct device *_Atomic devices;

struct device *
device_first(void)
{
	return devices;
}

__attribute__((hot)) struct device *
device_find(int ordinal)
{
	struct device *recent = this_thread.device;
	if (recent && recent->ordinal == ordinal)
		return recent;
	for (struct device *device = devices; device; device = device->next)
		if (device->ordinal == ordinal)
			return this_thread.device = device;
	return NULL;
}

void
device_publish(struct device *device)
{
	struct device *_Atomic *link = &devices;
	while (*link && (*link)->ordinal < device->ordinal)
		link = &(*link)->next;
	device->next = *link;
	*link = device;
	message(LEVEL_DEBUG, "device %d has a cap of %s and a floor of %s",
		device->ordinal, units_bytes(device->budget.cap_bytes).text,
		units_bytes(device->floor_bytes).text);
}

CUresult
device_find_block(uint64_t address, struct device **device,
		  struct pool_block *block)
{
	for (*device = device_first(); *device; *device = (*device)->next) {
		CUresult result = pool_find((*device)->pool, address, block);
		if (result != POOL_NOT_MINE)
			return result;
	}
	return POOL_NOT_MINE;
}

bool
device_owns(uint64_t address)
{
	struct device *device;
	struct pool_block block;
	return device_find_block(address, &device, &block) != POOL_NOT_MINE;
}

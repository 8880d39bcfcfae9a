#include "device.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "host_pages.h"
#include "ledger.h"
#include "settings.h"

int device_count;
static int *cards;

bool
device_exists(int device)
{
	return device >= 0 && device < device_count;
}

int
device_card(int device)
{
	return cards[device];
}

int
device_of_card(int card)
{
	for (int device = 0; device < device_count; device++) {
		if (cards[device] == card)
			return device;
	}
	return NO_DEVICE;
}

uint64_t
device_total_bytes(int device)
{
	return settings.card_bytes[cards[device]];
}

bool
device_reaches(int device, int owner)
{
	return device == owner || owner == NO_DEVICE ||
	       !(settings.denied & DENY_PEER);
}

CUresult
device_check_access(const CUmemAccessDesc *wanted, size_t count, int owner)
{
	for (size_t i = 0; i < count; i++) {
		CUmemAccess_flags flags = wanted[i].flags;
		const CUmemLocation *location = &wanted[i].location;
		if (flags != CU_MEM_ACCESS_FLAGS_PROT_NONE &&
		    flags != CU_MEM_ACCESS_FLAGS_PROT_READ &&
		    flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
			return CUDA_ERROR_INVALID_VALUE;
		if (location->type == CU_MEM_LOCATION_TYPE_DEVICE) {
			if (!device_exists(location->id) ||
			    !device_reaches(location->id, owner))
				return CUDA_ERROR_INVALID_DEVICE;
		} else if (owner != NO_DEVICE ||
			   location->type == CU_MEM_LOCATION_TYPE_INVALID) {
			return CUDA_ERROR_INVALID_VALUE;
		}
	}
	return CUDA_SUCCESS;
}

void
device_apply_access(uint8_t *access, const CUmemAccessDesc *wanted,
		    size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (wanted[i].location.type == CU_MEM_LOCATION_TYPE_DEVICE)
			access[wanted[i].location.id] =
				(uint8_t)wanted[i].flags;
	}
}

static CUuuid
card_uuid(int card)
{
	uint64_t halves[2] = {mix((uint64_t)card + 1), mix(~(uint64_t)card)};
	CUuuid uuid;
	memcpy(uuid.bytes, halves, sizeof(uuid.bytes));
	return uuid;
}

void
card_uuid_text(int card, char *text, size_t capacity)
{
	CUuuid uuid = card_uuid(card);
	size_t length = (size_t)snprintf(text, capacity, "GPU");
	for (size_t i = 0; i < sizeof(uuid.bytes); i++) {
		bool dash = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
		length += (size_t)snprintf(text + length, capacity - length,
					   "%s%02x", dash ? "-" : "",
					   (unsigned char)uuid.bytes[i]);
	}
}

static bool
uuid_starts_with(int card, const char *prefix)
{
	char text[48];
	card_uuid_text(card, text, sizeof(text));
	return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

/* A UUID may be cut short while it names one card. Returns -1 for none. */
static int
named_card(const char *name)
{
	uint64_t number;
	if (settings_parse_number(name, &number))
		return number < (uint64_t)settings.card_count ? (int)number
							      : -1;
	if (strncasecmp(name, "GPU-", 4) != 0)
		return -1;

	int found = -1;
	for (int card = 0; card < settings.card_count; card++) {
		if (!uuid_starts_with(card, name))
			continue;
		if (found >= 0)
			return -1;
		found = card;
	}
	return found;
}

static bool
accept_visible(char *item)
{
	int card = named_card(item);
	if (card < 0 || device_of_card(card) != NO_DEVICE)
		return false;
	cards[device_count++] = card;
	return true;
}

static bool are_cards_open;

static void
open_cards(void)
{
	are_cards_open = settings_read() && ledger_open();
}

bool
cards_open(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, open_cards);
	return are_cards_open;
}

static CUresult
start(void)
{
	if (!cards_open() || !ledger_join())
		return CUDA_ERROR_INVALID_VALUE;

	cards = must_calloc((size_t)settings.card_count, sizeof(int));
	const char *visible = getenv("CUDA_VISIBLE_DEVICES");
	if (visible) {
		/* As in CUDA, the list ends quietly at its first bad item. */
		settings_each_item(visible, accept_visible);
	} else {
		for (; device_count < settings.card_count; device_count++)
			cards[device_count] = device_count;
	}
	return device_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult
device_init(unsigned flags)
{
	return flags ? CUDA_ERROR_INVALID_VALUE : driver_start(start);
}

CUresult
device_driver_version(int *version)
{
	if (!version)
		return CUDA_ERROR_INVALID_VALUE;
	*version = settings.driver_version;
	return CUDA_SUCCESS;
}

CUresult
device_check_query(const void *answer, int device)
{
	if (!answer)
		return CUDA_ERROR_INVALID_VALUE;
	return device_exists(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult
device_get(CUdevice *device, int ordinal)
{
	TRY(device_check_query(device, ordinal));
	*device = ordinal;
	return CUDA_SUCCESS;
}

CUresult
device_get_count(int *count)
{
	if (!count)
		return CUDA_ERROR_INVALID_VALUE;
	*count = device_count;
	return CUDA_SUCCESS;
}

CUresult
device_get_name(char *name, int size, CUdevice device)
{
	TRY(device_check_query(size > 0 ? name : NULL, device));
	snprintf(name, (size_t)size, "Simulated GPU");
	return CUDA_SUCCESS;
}

CUresult
device_get_uuid(CUuuid *uuid, CUdevice device)
{
	TRY(device_check_query(uuid, device));
	*uuid = card_uuid(cards[device]);
	return CUDA_SUCCESS;
}

CUresult
device_get_bus_id(char *text, int size, CUdevice device)
{
	TRY(device_check_query(size > 0 ? text : NULL, device));
	snprintf(text, (size_t)size, "0000:%02X:00.0",
		 (unsigned)cards[device] + 1);
	return CUDA_SUCCESS;
}

CUresult
device_total_memory(size_t *bytes, CUdevice device)
{
	TRY(device_check_query(bytes, device));
	*bytes = device_total_bytes(device);
	return CUDA_SUCCESS;
}

CUresult
device_can_access_peer(int *can, CUdevice device, CUdevice peer)
{
	TRY(device_check_query(can, device));
	TRY(device_check_query(can, peer));
	*can = device != peer && device_reaches(device, peer);
	return CUDA_SUCCESS;
}

/* A plausible card of compute capability 8.0. What is not listed is 0. */
#define HAS(name, value) [CU_DEVICE_ATTRIBUTE_##name] = (value)
static const int attributes[CU_DEVICE_ATTRIBUTE_MAX] = {
	HAS(MULTIPROCESSOR_COUNT, MULTIPROCESSORS),
	HAS(WARP_SIZE, 32),
	HAS(MAX_THREADS_PER_BLOCK, 1024),
	HAS(MAX_THREADS_PER_MULTIPROCESSOR, THREADS_PER_MULTIPROCESSOR),
	HAS(MAX_BLOCKS_PER_MULTIPROCESSOR, 32),
	HAS(MAX_BLOCK_DIM_X, 1024),
	HAS(MAX_BLOCK_DIM_Y, 1024),
	HAS(MAX_BLOCK_DIM_Z, 64),
	HAS(MAX_GRID_DIM_X, INT32_MAX),
	HAS(MAX_GRID_DIM_Y, 65535),
	HAS(MAX_GRID_DIM_Z, 65535),
	HAS(MAX_SHARED_MEMORY_PER_BLOCK, 48 * 1024),
	HAS(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 163 * 1024),
	HAS(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 164 * 1024),
	HAS(MAX_REGISTERS_PER_BLOCK, 65536),
	HAS(MAX_REGISTERS_PER_MULTIPROCESSOR, 65536),
	HAS(TOTAL_CONSTANT_MEMORY, 65536),
	HAS(L2_CACHE_SIZE, 40 * 1024 * 1024),
	HAS(CLOCK_RATE, 1410000),
	HAS(MEMORY_CLOCK_RATE, 1215000),
	HAS(GLOBAL_MEMORY_BUS_WIDTH, 5120),
	HAS(MAX_PITCH, INT32_MAX),
	HAS(TEXTURE_ALIGNMENT, BLOCK_ALIGNMENT),
	HAS(ASYNC_ENGINE_COUNT, 2),
	HAS(CONCURRENT_KERNELS, 1),
	HAS(STREAM_PRIORITIES_SUPPORTED, 1),
	HAS(UNIFIED_ADDRESSING, 1),
	HAS(CAN_MAP_HOST_MEMORY, 1),
	HAS(HOST_REGISTER_SUPPORTED, 1),
	HAS(MANAGED_MEMORY, 1),
	HAS(CONCURRENT_MANAGED_ACCESS, 1),
	HAS(GPU_DIRECT_RDMA_SUPPORTED, 1),
	HAS(CAN_USE_STREAM_WAIT_VALUE_NOR, 1),
	HAS(IPC_EVENT_SUPPORTED, 1),
};

static int
attribute_value(CUdevice_attribute attribute, CUdevice device)
{
	switch (attribute) {
	case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
		return settings.compute_major;
	case CU_DEVICE_ATTRIBUTE_INTEGRATED:
		return settings.is_integrated;
	case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
		return cards[device] + 1;
	case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
	case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
	case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
		return !(settings.denied & DENY_VMM);
	case CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED:
		return !(settings.denied & (DENY_VMM | DENY_PEER));
	case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
		return !(settings.denied & DENY_POOLS);
	default:
		return attributes[attribute];
	}
}

CUresult
device_get_attribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
	TRY(device_check_query(value, device));
	if (host_pages_attribute((int)attribute, value))
		return CUDA_SUCCESS;
	if (attribute < 1 || attribute >= CU_DEVICE_ATTRIBUTE_MAX)
		return CUDA_ERROR_INVALID_VALUE;
	*value = attribute_value(attribute, device);
	return CUDA_SUCCESS;
}

#include "memory.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "device.h"
#include "ledger.h"

#define TRAILER_MAGIC UINT64_C(0x316d656d6d6973)

/* Follows the bytes in a shared file. */
struct trailer {
	uint64_t magic;
	uint64_t file_id;
	int64_t card; /* -1 for the host. */
};

/* Memory that we have released, but that an export or importer keeps alive. */
static struct list lingering;

static void
destroy(struct memory *memory)
{
	if (memory->charged)
		memory_credit(memory->device, memory->bytes.size);
	if (memory->file >= 0) {
		munmap(memory->bytes.flat, memory->bytes.size);
		close(memory->file);
	}
	bytes_forget(&memory->bytes);
	list_remove(&memory->lingering);
	free(memory);
}

static bool
is_open_elsewhere(const struct memory *memory)
{
	return memory->file >= 0 && flock(memory->file, LOCK_EX | LOCK_NB) != 0;
}

static void
collect_lingering(void)
{
	LIST_FOR_EACH (link, &lingering) {
		struct memory *memory =
			CONTAINER(link, struct memory, lingering);
		if (!is_open_elsewhere(memory))
			destroy(memory);
	}
}

bool
memory_charge(int device, uint64_t size)
{
	if (!size)
		return true;
	collect_lingering();
	return ledger_charge(device_card(device), size);
}

void
memory_credit(int device, uint64_t size)
{
	ledger_credit(device_card(device), size);
}

uint64_t
memory_used_bytes(int device)
{
	collect_lingering();
	return ledger_used_bytes(device_card(device));
}

struct memory *
memory_create_uncharged(int device, uint64_t size)
{
	struct memory *memory = must_calloc(1, sizeof(*memory));
	memory->bytes.size = size;
	memory->device = device;
	memory->references = 1;
	memory->file = -1;
	return memory;
}

struct memory *
memory_create(int device, uint64_t size)
{
	if (device != NO_DEVICE && !memory_charge(device, size))
		return NULL;
	struct memory *memory = memory_create_uncharged(device, size);
	memory->charged = device != NO_DEVICE;
	return memory;
}

void
memory_release(struct memory *memory)
{
	if (--memory->references)
		return;
	if (memory->charged && is_open_elsewhere(memory))
		list_add(&lingering, &memory->lingering);
	else
		destroy(memory);
}

static uint8_t *
map_file(int file, uint64_t size)
{
	void *flat = mmap(NULL, size, PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_NORESERVE, file, 0);
	return flat == MAP_FAILED ? NULL : flat;
}

static uint64_t
new_file_id(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return mix(mix((uint64_t)now.tv_sec << 32 | (uint64_t)now.tv_nsec) +
		   ((uint64_t)getpid() << 40) + unique_id());
}

CUresult
memory_share(struct memory *memory)
{
	if (memory->file >= 0)
		return CUDA_SUCCESS;
	int file = memfd_create("simgpu", MFD_CLOEXEC);
	if (file < 0)
		return CUDA_ERROR_OPERATING_SYSTEM;

	struct trailer trailer = {
		.magic = TRAILER_MAGIC,
		.file_id = new_file_id(),
		.card = memory->device == NO_DEVICE
				? -1
				: device_card(memory->device),
	};
	uint64_t size = memory->bytes.size;
	uint8_t *flat = NULL;
	if (pwrite(file, &trailer, sizeof(trailer), (off_t)size) ==
	    sizeof(trailer))
		flat = map_file(file, size);
	if (!flat) {
		close(file);
		return CUDA_ERROR_OPERATING_SYSTEM;
	}
	bytes_flatten(&memory->bytes, flat);
	memory->file = file;
	memory->file_id = trailer.file_id;
	return CUDA_SUCCESS;
}

int
memory_open_file(int pid, int file)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, file);
	/* A stale number may name a pipe or a device by now. */
	struct stat facts;
	if (stat(path, &facts) != 0 || !S_ISREG(facts.st_mode) ||
	    facts.st_nlink)
		return -1;
	int opened = open(path, O_RDWR | O_CLOEXEC);
	if (opened >= 0 && flock(opened, LOCK_SH | LOCK_NB) != 0) {
		close(opened);
		return -1;
	}
	return opened;
}

static CUresult
adopt_file(int file, struct memory **imported)
{
	struct stat facts;
	struct trailer trailer;
	if (fstat(file, &facts) != 0 || facts.st_size <= (off_t)sizeof(trailer))
		return CUDA_ERROR_INVALID_VALUE;
	uint64_t size = (uint64_t)facts.st_size - sizeof(trailer);
	if (pread(file, &trailer, sizeof(trailer), (off_t)size) !=
		    sizeof(trailer) ||
	    trailer.magic != TRAILER_MAGIC)
		return CUDA_ERROR_INVALID_VALUE;
	int device = device_of_card((int)trailer.card);
	if (trailer.card >= 0 && device == NO_DEVICE)
		return CUDA_ERROR_INVALID_DEVICE;
	uint8_t *flat = map_file(file, size);
	if (!flat)
		return CUDA_ERROR_OPERATING_SYSTEM;

	struct memory *memory = memory_create_uncharged(device, size);
	memory->bytes.flat = flat;
	memory->file = file;
	memory->file_id = trailer.file_id;
	*imported = memory;
	return CUDA_SUCCESS;
}

CUresult
memory_import(int file, struct memory **imported)
{
	CUresult result = adopt_file(file, imported);
	if (result != CUDA_SUCCESS && file >= 0)
		close(file);
	return result;
}

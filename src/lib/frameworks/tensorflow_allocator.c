#include "frameworks/tensorflow_allocator.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/elf.h"
#include "base/units.h"
#include "frameworks/vtable.h"

#define LIBRARY "libtensorflow_framework.so.2"
#define CLASS "3tsl12BFCAllocator"

struct tensorflow_functions tensorflow_real;

bool
tensorflow_is_loaded(void)
{
	return elf_loaded_library((const char *[]){LIBRARY, NULL});
}

static bool
protect(const struct vtable *table, int access)
{
	uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);
	uint64_t start = round_down((uintptr_t)table->words, page_bytes);
	return mprotect((void *)start,
			(uintptr_t)(table->words + table->count) - start,
			access) == 0;
}

/* No arena can be reached from outside, so the class's own table is changed. */
const char *
tensorflow_wrap_allocators(const struct tensorflow_functions *wrappers)
{
	size_t table_bytes;
	struct vtable table = {
		.words = elf_sized_symbol(LIBRARY,
					  "_ZTVN10tensorflow15GPUBFCAllocatorE",
					  &table_bytes)};
	table.count = table.words ? table_bytes / sizeof(void *) : 0;
	struct tensorflow_functions real = {
		elf_symbol(LIBRARY, "_ZN" CLASS "11AllocateRawEmm"),
		elf_symbol(LIBRARY,
			   "_ZN" CLASS
			   "11AllocateRawEmmRKNS_20AllocationAttributesE"),
		elf_symbol(LIBRARY, "_ZN" CLASS "13DeallocateRawEPv"),
		elf_symbol(LIBRARY, "_ZNK" CLASS "13AllocatedSizeEPKv"),
	};
	void **slots[] = {vtable_slot(&table, (void *)real.allocate),
			  vtable_slot(&table, (void *)real.allocate_with),
			  vtable_slot(&table, (void *)real.deallocate)};
	if (!slots[0] || !slots[1] || !slots[2] || !real.allocated_bytes)
		return "it does not export its allocator's functions";
	bool was_writable = elf_is_writable(table.words);
	if (!protect(&table, PROT_READ | PROT_WRITE))
		return "the system keeps its allocator's table read-only";

	tensorflow_real = real;
	*slots[2] = (void *)wrappers->deallocate;
	*slots[1] = (void *)wrappers->allocate_with;
	*slots[0] = (void *)wrappers->allocate;
	if (!was_writable && !elf_is_writable(table.words + table.count - 1))
		protect(&table, PROT_READ);
	return NULL;
}

/* Stands in for malloc, and counts the calls that come from the library. */
#include "heap_use.h"

#include <atomic>
#include <cstring>
#include <link.h>
#include <malloc.h>

extern "C" {
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);
}

static uintptr_t library_start;
static uintptr_t library_end;
static std::atomic<int64_t> heap_bytes;

static int
note_library(dl_phdr_info *library, size_t, void *)
{
	if (!strstr(library->dlpi_name, "libvrampool.so"))
		return 0;
	for (int i = 0; i < library->dlpi_phnum; i++) {
		const ElfW(Phdr) &part = library->dlpi_phdr[i];
		if (part.p_type == PT_LOAD && part.p_flags & PF_X) {
			library_start = library->dlpi_addr + part.p_vaddr;
			library_end = library_start + part.p_memsz;
		}
	}
	return 1;
}

static const int has_library = dl_iterate_phdr(note_library, nullptr);

static void *
count(void *caller, void *block, int sign)
{
	if (uintptr_t(caller) >= library_start &&
	    uintptr_t(caller) < library_end)
		heap_bytes += sign * int64_t(malloc_usable_size(block));
	return block;
}

void *
malloc(size_t size)
{
	return count(__builtin_return_address(0), __libc_malloc(size), 1);
}

void *
calloc(size_t number, size_t size)
{
	return count(__builtin_return_address(0), __libc_calloc(number, size),
		     1);
}

void *
realloc(void *block, size_t size)
{
	void *caller = __builtin_return_address(0);
	return count(caller, __libc_realloc(count(caller, block, -1), size), 1);
}

void
free(void *block)
{
	__libc_free(count(__builtin_return_address(0), block, -1));
}

int64_t
library_heap_bytes()
{
	return heap_bytes;
}

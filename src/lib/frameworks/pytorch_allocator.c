#include "frameworks/pytorch_allocator.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/elf.h"
#include "base/elf_file.h"
#include "base/parse.h"

#define LIBRARY "libc10_cuda.so"

/* The versions 2.N on which paging has been run. See docs/pytorch.md. */
#define OLDEST_MINOR 4
#define NEWEST_MINOR 16

#define CLASS "3c104cuda20CUDACachingAllocator6Native22NativeCachingAllocator"
#define ALLOCATOR_SYMBOL "_ZN3c104cuda20CUDACachingAllocator9allocatorE"

struct pytorch_functions pytorch_real;
void *pytorch_allocator;

static bool
is_on(const char *variable)
{
	const char *text = getenv(variable);
	bool value = true;
	return text && *text && (!parse_flag(text, &value) || value);
}

bool
pytorch_reports_tensors(void)
{
	return !is_on("PYTORCH_NO_CUDA_MEMORY_CACHING") &&
	       elf_symbol("libc10.so", PYTORCH_REPORT_SYMBOL);
}

/* A wheel has version.py beside its lib folder, and libtorch build-version. */
static bool
read_version(const char *library_path, unsigned long version[2])
{
	static const char *const files[][2] = {
		{"version.py", "__version__ = '"}, {"build-version", ""}};
	const char *slash = strrchr(library_path, '/');
	for (size_t i = 0; slash && i < sizeof(files) / sizeof(*files); i++) {
		char path[PATH_MAX];
		char text[1024] = "";
		snprintf(path, sizeof(path), "%.*s/../%s",
			 (int)(slash - library_path), library_path,
			 files[i][0]);
		FILE *file = fopen(path, "re");
		if (!file)
			continue;
		size_t length = fread(text, 1, sizeof(text) - 1, file);
		fclose(file);
		char *at = length > 0 ? strstr(text, files[i][1]) : NULL;
		if (!at)
			continue;
		version[0] = strtoul(at + strlen(files[i][1]), &at, 10);
		version[1] = strtoul(at + (*at == '.'), NULL, 10);
		return true;
	}
	return false;
}

static const char *
check_version(const char *library_path)
{
	static char text[96];
	unsigned long version[2];
	if (!read_version(library_path, version))
		return "its version is not known";
	if (version[0] == 2 && version[1] >= OLDEST_MINOR &&
	    version[1] <= NEWEST_MINOR)
		return NULL;
	snprintf(text, sizeof(text),
		 "its version is %lu.%lu, and only 2.%d to 2.%d are tested",
		 version[0], version[1], OLDEST_MINOR, NEWEST_MINOR);
	return text;
}

static const char *
check_process(void)
{
#ifndef __x86_64__
	return "paging is tested only on x86-64";
#else
	if (is_on("TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK") ||
	    is_on("NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK"))
		return "TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK registers every segment with NCCL";
	return pytorch_reports_tensors() ? NULL
					 : "it does not report its tensors";
#endif
}

enum {
	VTABLE,
	ALLOCATE,
	RAW_ALLOC,
	RAW_ALLOC_WITH_STREAM,
	RAW_DELETE,
	SYMBOL_COUNT,
};

/* An object points past these: an offset, and the class's type. */
#define VTABLE_HEADER_WORDS 2

struct vtable {
	void **words;
	size_t count;
};

/* The one slot that holds a function; NULL if none does, or several do. */
static void **
vtable_slot(const struct vtable *table, const void *function)
{
	void **slot = NULL;
	for (size_t i = VTABLE_HEADER_WORDS; i < table->count; i++) {
		if (table->words[i] != function)
			continue;
		if (slot)
			return NULL;
		slot = &table->words[i];
	}
	return slot;
}

/* The object gets a copy of its table, which lasts as long as the process. */
static const char *
swap_table(void **object, const struct elf_file_symbol *symbols,
	   const struct pytorch_functions *wrappers)
{
	struct vtable real = {symbols[VTABLE].address,
			      symbols[VTABLE].size_bytes / sizeof(void *)};
	if (!object || *object != real.words + VTABLE_HEADER_WORDS)
		return "its allocator is not the native one";
	for (int i = ALLOCATE; i < SYMBOL_COUNT; i++)
		if (!vtable_slot(&real, symbols[i].address))
			return "its allocator's functions are not where they belong";
	struct vtable copy = {malloc(symbols[VTABLE].size_bytes), real.count};
	if (!copy.words)
		return "the host is out of memory";
	memcpy(copy.words, real.words, symbols[VTABLE].size_bytes);

#define WRAP(field, symbol)                                                    \
	pytorch_real.field = symbols[symbol].address;                          \
	*vtable_slot(&copy, symbols[symbol].address) = (void *)wrappers->field
	WRAP(allocate, ALLOCATE);
	WRAP(raw_alloc, RAW_ALLOC);
	WRAP(raw_alloc_with_stream, RAW_ALLOC_WITH_STREAM);
#undef WRAP
	pytorch_real.raw_delete = symbols[RAW_DELETE].address;
	pytorch_allocator = object;
	__atomic_store_n(object, copy.words + VTABLE_HEADER_WORDS,
			 __ATOMIC_RELEASE);
	return NULL;
}

const char *
pytorch_wrap_allocator(const struct pytorch_functions *wrappers)
{
	const char *obstacle = check_process();
	if (obstacle)
		return obstacle;
	void ***variable = elf_symbol(LIBRARY, ALLOCATOR_SYMBOL);
	char path[PATH_MAX];
	uintptr_t base;
	if (!variable || !elf_locate(variable, path, sizeof(path), &base))
		return "its allocator is not exported";
	obstacle = check_version(path);
	if (obstacle)
		return obstacle;

	struct elf_file_symbol symbols[SYMBOL_COUNT] = {
		[VTABLE] = {.name = "_ZTVN" CLASS "E"},
		[ALLOCATE] = {.name = "_ZN" CLASS "8allocateEm"},
		[RAW_ALLOC] = {.name = "_ZN" CLASS "9raw_allocEm"},
		[RAW_ALLOC_WITH_STREAM] =
			{.name = "_ZN" CLASS
				 "21raw_alloc_with_streamEmP11CUstream_st"},
		[RAW_DELETE] = {.name = "_ZN" CLASS "10raw_deleteEPv"},
	};
	if (!elf_file_symbols(path, base, symbols, SYMBOL_COUNT))
		return LIBRARY " does not name its allocator's functions";
	/* A C++ program holds the variable itself, by a copy relocation. */
	void ***programs = elf_startup_symbol(ALLOCATOR_SYMBOL);
	return swap_table(programs ? *programs : *variable, symbols, wrappers);
}

#include "globals.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

/* The type that newer cubins give to a variable on the device. */
#define STT_CUDA_OBJECT 13

/* An image need not be aligned, so its records are copied out. */
static Elf64_Shdr
section_at(const char *image, const Elf64_Ehdr *header, size_t index)
{
	Elf64_Shdr section;
	memcpy(&section, image + header->e_shoff + index * sizeof(section),
	       sizeof(section));
	return section;
}

static void
add_symbols(struct global **globals, const char *image, const Elf64_Shdr *table,
	    const char *names)
{
	Elf64_Sym symbol;
	for (size_t at = 0; at < table->sh_size; at += sizeof(symbol)) {
		memcpy(&symbol, image + table->sh_offset + at, sizeof(symbol));
		int type = ELF64_ST_TYPE(symbol.st_info);
		if (type != STT_OBJECT && type != STT_CUDA_OBJECT)
			continue;
		size_t length = strlen(names + symbol.st_name) + 1;
		struct global *global =
			must_calloc(1, sizeof(*global) + length);
		memcpy(global->name, names + symbol.st_name, length);
		global->size = symbol.st_size;
		global->next = *globals;
		*globals = global;
	}
}

struct global *
globals_read(const void *image)
{
	struct global *globals = NULL;
	if (strncmp(image, ELFMAG, SELFMAG) != 0)
		return NULL;
	Elf64_Ehdr header;
	memcpy(&header, image, sizeof(header));
	for (size_t i = 0; i < header.e_shnum; i++) {
		Elf64_Shdr table = section_at(image, &header, i);
		if (table.sh_type != SHT_SYMTAB)
			continue;
		Elf64_Shdr names = section_at(image, &header, table.sh_link);
		add_symbols(&globals, image, &table,
			    (const char *)image + names.sh_offset);
	}
	return globals;
}

CUresult
globals_find(struct global *globals, const char *name, CUdeviceptr *address,
	     size_t *size)
{
	struct global *global = globals;
	while (global && strcmp(global->name, name) != 0)
		global = global->next;
	if (!global)
		return CUDA_ERROR_NOT_FOUND;
	if (!global->address)
		TRY(alloc_device(&global->address, larger(global->size, 1)));
	if (address)
		*address = global->address;
	if (size)
		*size = global->size;
	return CUDA_SUCCESS;
}

void
globals_free(struct global *globals, bool with_blocks)
{
	while (globals) {
		struct global *next = globals->next;
		if (with_blocks && globals->address)
			alloc_free(globals->address);
		free(globals);
		globals = next;
	}
}

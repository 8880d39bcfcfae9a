#include "base/elf_file.h"

#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* No library of interest has a larger table. */
#define PART_LIMIT_BYTES (UINT64_C(1) << 28)

/* A part of the file with a zero after it, from malloc(); or NULL. */
static void *
read_part(int file, uint64_t offset, uint64_t size_bytes)
{
	char *part = size_bytes < PART_LIMIT_BYTES ? calloc(1, size_bytes + 1)
						   : NULL;
	if (part &&
	    pread(file, part, size_bytes, (off_t)offset) == (ssize_t)size_bytes)
		return part;
	free(part);
	return NULL;
}

static void
search_table(int file, const Elf64_Shdr *table, const Elf64_Shdr *strings,
	     uintptr_t base, struct elf_file_symbol *symbols, size_t count)
{
	Elf64_Sym *entries = read_part(file, table->sh_offset, table->sh_size);
	char *names = read_part(file, strings->sh_offset, strings->sh_size);
	for (size_t i = 0;
	     entries && names && i < table->sh_size / sizeof(*entries); i++) {
		const Elf64_Sym *entry = &entries[i];
		if (entry->st_shndx == SHN_UNDEF ||
		    entry->st_name >= strings->sh_size)
			continue;
		for (size_t k = 0; k < count; k++) {
			if (strcmp(names + entry->st_name, symbols[k].name) !=
			    0)
				continue;
			symbols[k].address = (void *)(base + entry->st_value);
			symbols[k].size_bytes = entry->st_size;
		}
	}
	free(names);
	free(entries);
}

bool
elf_file_symbols(const char *path, uintptr_t base,
		 struct elf_file_symbol *symbols, size_t count)
{
	for (size_t i = 0; i < count; i++)
		symbols[i].address = NULL;
	int file = open(path, O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return false;
	Elf64_Ehdr *header = read_part(file, 0, sizeof(*header));
	Elf64_Shdr *sections =
		header && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0
			? read_part(file, header->e_shoff,
				    header->e_shnum * sizeof(*sections))
			: NULL;
	for (size_t i = 0; sections && i < header->e_shnum; i++)
		if (sections[i].sh_type == SHT_SYMTAB &&
		    sections[i].sh_link < header->e_shnum)
			search_table(file, &sections[i],
				     &sections[sections[i].sh_link], base,
				     symbols, count);
	free(sections);
	free(header);
	close(file);

	for (size_t i = 0; i < count; i++)
		if (!symbols[i].address)
			return false;
	return true;
}

/* elf_file.h: reads the symbols that a library has in its file alone. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct elf_file_symbol {
	const char *name;
	void *address;
	size_t size_bytes;
};

/* Finds all of them, for a library that is loaded at `base`; or gives false. */
bool elf_file_symbols(const char *path, uintptr_t base,
		      struct elf_file_symbol *symbols, size_t count);

/*
 * elf.h: finds libraries and symbols that are already in the process.
 *
 * dlopen() and dlsym() would erase an error that the job has yet to read with
 * dlerror(), so these read the ELF tables instead. They pin nothing.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What the library with that SONAME defines as `name`, or NULL. */
void *elf_symbol(const char *soname, const char *name);

/* The first definition in the program, or in a library that came with it. */
void *elf_startup_symbol(const char *name);

/* The first definition in a library loaded after the one holding `address`. */
void *elf_symbol_after(const void *address, const char *name);

/* As elf_symbol_after(), among the libraries that came with the program. */
void *elf_startup_symbol_after(const void *address, const char *name);

/*
 * As elf_symbol_after(), for a reference that names a version. A library
 * with no versions matches only if it came with the program.
 */
void *elf_versioned_symbol_after(const void *address, const char *name,
				 const char *version);

/* The one of `prefixes` that a loaded library's SONAME starts with, or NULL. */
const char *elf_loaded_library(const char *const *prefixes);

/* Whether the library holding `first` was loaded before that of `second`. */
bool elf_is_loaded_before(const void *first, const void *second);

/* The file name of the library or program that holds `address`. */
bool elf_file_name(const void *address, char *name, size_t capacity);

/* The path of the library that holds `address`, and where that is loaded. */
bool elf_locate(const void *address, char *path, size_t capacity,
		uintptr_t *base);

/* Whether the library holding `address` exports `name`, in any version. */
bool elf_exports(const void *address, const char *name);

/* Whether the library holding `address` has `text` in its constant data. */
bool elf_holds_text(const void *address, const char *text);

/* A library's reference to a symbol that it does not define. */
struct elf_import {
	const char *soname; /* That library's. */
	const char *name;
	const void *place;  /* Where the loader puts the symbol's address. */
	const void *target; /* What is there, which may be a lazy binder. */
};

/* Whether an import matches. `matches` runs under the loader's lock. */
bool elf_find_import(bool (*matches)(const struct elf_import *, void *argument),
		     void *argument);

/* Keeps a library that is loaded for good. This erases dlerror(). */
bool elf_keep(const char *name);

/*
 * Asks for the library holding `address` to be kept loaded for good, and
 * returns whether it has been. elf_pin_wanted() does it, with dlopen().
 */
bool elf_pin(const void *address);
void elf_pin_wanted(void);

/* Changes whenever a library is loaded or unloaded. */
uint64_t elf_generation(void);

#include "base/elf.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <string.h>

#include "base/fork_gate.h"
#include "base/units.h"

#define VERSION_HIDDEN 0x8000

/* The dynamic tables of one library. */
struct object {
	uintptr_t base;
	const char *soname; /* Or `file_name`, if it has none. */
	char file_name[NAME_MAX + 1];
	const char *strings;
	const Elf64_Sym *symbols;
	const Elf64_Half *versions;
	const Elf64_Verdef *definitions;
	const uint32_t *gnu_hash;
	const uint32_t *sysv_hash;
	bool shows_hidden_versions;
	/* Those of data, and those of calls. */
	const Elf64_Rela *relocations[2];
	size_t relocation_bytes[2];
	size_t nameless_count; /* The first of data's, which need no symbol. */
};

static int
walk(int (*visit)(struct dl_phdr_info *, size_t, void *), void *argument)
{
	fork_gate_enter();
	int result = dl_iterate_phdr(visit, argument);
	fork_gate_leave();
	return result;
}

static bool
holds(const struct dl_phdr_info *info, const void *address)
{
	for (int i = 0; i < info->dlpi_phnum; i++) {
		const Elf64_Phdr *header = &info->dlpi_phdr[i];
		if (header->p_type == PT_LOAD &&
		    (uintptr_t)address - info->dlpi_addr - header->p_vaddr <
			    header->p_memsz)
			return true;
	}
	return false;
}

/*
 * The loader's lock orders a path's writer before us, but TSan cannot see that
 * lock. It exempts the path apart from the final zero, which looks like a race
 * if the length is a multiple of 8. So only this function reads that byte, and
 * `volatile` keeps the loop from becoming strlen(), which TSan watches.
 */
__attribute__((no_sanitize_thread, noinline)) static size_t
path_length(const volatile char *path)
{
	size_t length = 0;
	while (path[length])
		length++;
	return length;
}

static void
copy_path(const char *path, char *copy, size_t capacity)
{
	size_t length = min_u64(path_length(path), capacity - 1);
	memcpy(copy, path, length);
	copy[length] = '\0';
}

static void
copy_file_name(const char *path, char *copy, size_t capacity)
{
	const char *slash = memrchr(path, '/', path_length(path));
	copy_path(slash ? slash + 1 : path, copy, capacity);
}

static bool
read_object(const struct dl_phdr_info *info, struct object *object)
{
	const Elf64_Dyn *entry = NULL;
	for (int i = 0; i < info->dlpi_phnum; i++)
		if (info->dlpi_phdr[i].p_type == PT_DYNAMIC)
			entry = (const void *)(info->dlpi_addr +
					       info->dlpi_phdr[i].p_vaddr);

	*object = (struct object){.base = info->dlpi_addr};
	const Elf64_Dyn *soname = NULL;
	for (; entry && entry->d_tag != DT_NULL; entry++) {
		/* The loader relocates these, unless they are read-only. */
		uintptr_t at = entry->d_un.d_ptr;
		const void *table =
			(void *)(at < object->base ? at + object->base : at);
		if (entry->d_tag == DT_STRTAB)
			object->strings = table;
		else if (entry->d_tag == DT_SYMTAB)
			object->symbols = table;
		else if (entry->d_tag == DT_VERSYM)
			object->versions = table;
		else if (entry->d_tag == DT_VERDEF)
			object->definitions = table;
		else if (entry->d_tag == DT_GNU_HASH)
			object->gnu_hash = table;
		else if (entry->d_tag == DT_HASH)
			object->sysv_hash = table;
		else if (entry->d_tag == DT_RELA || entry->d_tag == DT_JMPREL)
			object->relocations[entry->d_tag == DT_JMPREL] = table;
		else if (entry->d_tag == DT_RELASZ ||
			 entry->d_tag == DT_PLTRELSZ)
			object->relocation_bytes[entry->d_tag == DT_PLTRELSZ] =
				at;
		else if (entry->d_tag == DT_RELACOUNT)
			object->nameless_count = at;
		else if (entry->d_tag == DT_SONAME)
			soname = entry;
	}
	if (!object->strings || !object->symbols)
		return false;

	object->soname = object->file_name;
	if (soname)
		object->soname = object->strings + soname->d_un.d_val;
	else
		copy_file_name(info->dlpi_name, object->file_name,
			       sizeof(object->file_name));
	return true;
}

static void *
match(const struct object *object, uint32_t index, const char *name)
{
	const Elf64_Sym *symbol = &object->symbols[index];
	if (symbol->st_shndx == SHN_UNDEF ||
	    ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ||
	    (object->versions && !object->shows_hidden_versions &&
	     object->versions[index] & VERSION_HIDDEN) ||
	    strcmp(object->strings + symbol->st_name, name) != 0)
		return NULL;
	return (void *)(object->base + symbol->st_value);
}

static void *
find_by_gnu_hash(const struct object *object, const char *name)
{
	uint32_t hash = 5381;
	for (const char *c = name; *c; c++)
		hash = hash * 33 + (unsigned char)*c;

	const uint32_t *header = object->gnu_hash;
	uint32_t bucket_count = header[0];
	uint32_t first_index = header[1];
	const uint32_t *buckets = header + 4 + (size_t)header[2] * 2;
	const uint32_t *chain = buckets + bucket_count;
	uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0;
	if (index == 0 || index < first_index)
		return NULL;
	for (;; index++) {
		void *found = match(object, index, name);
		if (found || chain[index - first_index] & 1)
			return found;
	}
}

static void *
find_symbol(const struct object *object, const char *name)
{
	if (object->gnu_hash)
		return find_by_gnu_hash(object, name);

	/* The old table's second word counts the symbols. */
	uint32_t count = object->sysv_hash ? object->sysv_hash[1] : 0;
	void *found = NULL;
	for (uint32_t index = 0; index < count && !found; index++)
		found = match(object, index, name);
	return found;
}

static bool
defines_version(const struct object *object, const char *version)
{
	for (const char *at = (const char *)object->definitions; at;) {
		const Elf64_Verdef *definition = (const void *)at;
		const Elf64_Verdaux *names =
			(const void *)(at + definition->vd_aux);
		if (strcmp(object->strings + names->vda_name, version) == 0)
			return true;
		at = definition->vd_next ? at + definition->vd_next : NULL;
	}
	return false;
}

/* The libraries that came with the program are global, and first in a walk. */
static size_t startup_count = SIZE_MAX;

static int
count_object(struct dl_phdr_info *info, size_t size, void *argument)
{
	(void)info;
	(void)size;
	++*(size_t *)argument;
	return 0;
}

__attribute__((constructor)) static void
count_startup_libraries(void)
{
	size_t count = 0;
	walk(count_object, &count);
	startup_count = count;
}

struct search {
	const char *version; /* NULL for any. */
	bool wants_startup_library;
	size_t visited_count;
	const char *soname; /* NULL for any library. */
	const void *after;  /* NULL once that library has been passed. */
	const char *name;
	void *found;
};

static bool
is_candidate(const struct search *search, const struct object *object)
{
	if (search->soname)
		return strcmp(object->soname, search->soname) == 0;
	if (search->version && object->definitions)
		return defines_version(object, search->version);
	return !search->wants_startup_library ||
	       search->visited_count <= startup_count;
}

static int
search_object(struct dl_phdr_info *info, size_t size, void *argument)
{
	(void)size;
	struct search *search = argument;
	struct object object;
	search->visited_count++;
	if (search->after) {
		if (holds(info, search->after))
			search->after = NULL;
	} else if (read_object(info, &object) &&
		   is_candidate(search, &object)) {
		search->found = find_symbol(&object, search->name);
	}
	return search->found != NULL;
}

void *
elf_symbol(const char *soname, const char *name)
{
	struct search search = {.soname = soname, .name = name};
	walk(search_object, &search);
	return search.found;
}

void *
elf_startup_symbol(const char *name)
{
	struct search search = {.wants_startup_library = true, .name = name};
	walk(search_object, &search);
	return search.found;
}

void *
elf_symbol_after(const void *address, const char *name)
{
	struct search search = {.after = address, .name = name};
	walk(search_object, &search);
	return search.found;
}

void *
elf_startup_symbol_after(const void *address, const char *name)
{
	struct search search = {
		.wants_startup_library = true, .after = address, .name = name};
	walk(search_object, &search);
	return search.found;
}

void *
elf_versioned_symbol_after(const void *address, const char *name,
			   const char *version)
{
	struct search search = {.version = version,
				.wants_startup_library = version != NULL,
				.after = address,
				.name = name};
	walk(search_object, &search);
	return search.found;
}

static int
match_prefixes(struct dl_phdr_info *info, size_t size, void *argument)
{
	(void)size;
	const char *const *prefixes = *(const char *const **)argument;
	struct object object;
	if (!read_object(info, &object))
		return 0;
	for (int i = 0; prefixes[i]; i++)
		if (!strncmp(object.soname, prefixes[i], strlen(prefixes[i])))
			return i + 1;
	return 0;
}

const char *
elf_loaded_library(const char *const *prefixes)
{
	int found = walk(match_prefixes, &prefixes);
	return found ? prefixes[found - 1] : NULL;
}

static int
which_first(struct dl_phdr_info *info, size_t size, void *argument)
{
	(void)size;
	const void **addresses = argument;
	return holds(info, addresses[1]) ? 2 : holds(info, addresses[0]);
}

bool
elf_is_loaded_before(const void *first, const void *second)
{
	const void *addresses[] = {first, second};
	return walk(which_first, addresses) == 1;
}

struct naming {
	const void *address;
	char *name;
	size_t capacity;
	uintptr_t base;
};

static int
name_holder(struct dl_phdr_info *info, size_t size, void *argument)
{
	(void)size;
	struct naming *naming = argument;
	if (!holds(info, naming->address))
		return 0;
	copy_file_name(path_length(info->dlpi_name) ? info->dlpi_name
						    : program_invocation_name,
		       naming->name, naming->capacity);
	return 1;
}

bool
elf_file_name(const void *address, char *name, size_t capacity)
{
	return walk(name_holder, &(struct naming){address, name, capacity, 0});
}

struct question {
	const void *address;
	const char *text;
};

static int
has_export(struct dl_phdr_info *info, size_t size, void *argument)
{
	(void)size;
	const struct question *question = argument;
	struct object object;
	if (!holds(info, question->address) || !read_object(info, &object))
		return 0;
	object.shows_hidden_versions = true;
	return find_symbol(&object, question->text) != NULL;
}

bool
elf_exports(const void *address, const char *name)
{
	return walk(has_export, &(struct question){address, name});
}

static int
has_text(struct dl_phdr_info *info, size_t size, void *argument)
{
	(void)size;
	const struct question *question = argument;
	if (!holds(info, question->address))
		return 0;
	for (int i = 0; i < info->dlpi_phnum; i++) {
		const Elf64_Phdr *header = &info->dlpi_phdr[i];
		if (header->p_type == PT_LOAD &&
		    (header->p_flags & (PF_R | PF_W)) == PF_R &&
		    memmem((const void *)(info->dlpi_addr + header->p_vaddr),
			   header->p_filesz, question->text,
			   strlen(question->text)))
			return 1;
	}
	return 0;
}

bool
elf_holds_text(const void *address, const char *text)
{
	return walk(has_text, &(struct question){address, text});
}

struct import_search {
	bool (*matches)(const struct elf_import *, void *argument);
	void *argument;
};

/* The place may be a variable, which its library writes. It may be packed. */
__attribute__((no_sanitize_thread, noinline)) static const void *
read_address(const void *place)
{
	struct __attribute__((packed)) slot {
		const void *address;
	};
	return ((const volatile struct slot *)place)->address;
}

static bool
matches_import(const struct object *object, const Elf64_Rela *relocation,
	       const struct import_search *search)
{
	const Elf64_Sym *symbol =
		&object->symbols[ELF64_R_SYM(relocation->r_info)];
	if (symbol->st_shndx != SHN_UNDEF || symbol->st_name == 0)
		return false;
	struct elf_import import = {
		.soname = object->soname,
		.name = object->strings + symbol->st_name,
		.place = (const void *)(object->base + relocation->r_offset)};
	import.target = read_address(import.place);
	return search->matches(&import, search->argument);
}

static int
search_imports(struct dl_phdr_info *info, size_t size, void *search)
{
	(void)size;
	struct object object;
	if (!read_object(info, &object))
		return 0;
	for (int kind = 0; kind < 2; kind++)
		for (size_t i = kind == 0 ? object.nameless_count : 0;
		     i < object.relocation_bytes[kind] / sizeof(Elf64_Rela);
		     i++)
			if (matches_import(&object,
					   &object.relocations[kind][i],
					   search))
				return 1;
	return 0;
}

bool
elf_find_import(bool (*matches)(const struct elf_import *, void *argument),
		void *argument)
{
	return walk(search_imports, &(struct import_search){matches, argument});
}

bool
elf_keep(const char *name)
{
	fork_gate_enter();
	bool is_kept = dlopen(name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
	fork_gate_leave();
	return is_kept;
}

#define PIN_LIMIT 64

static struct {
	const void *_Atomic address;
	atomic_bool is_pinned;
} pins[PIN_LIMIT];

bool
elf_pin(const void *address)
{
	for (int i = 0; i < PIN_LIMIT; i++) {
		const void *found = pins[i].address;
		if (!found && atomic_compare_exchange_strong(&pins[i].address,
							     &found, address))
			return false;
		if (found == address)
			return pins[i].is_pinned;
	}
	return false;
}

static int
path_of_holder(struct dl_phdr_info *info, size_t size, void *argument)
{
	(void)size;
	struct naming *naming = argument;
	if (!holds(info, naming->address))
		return 0;
	copy_path(info->dlpi_name, naming->name, naming->capacity);
	naming->base = info->dlpi_addr;
	return 1;
}

bool
elf_locate(const void *address, char *path, size_t capacity, uintptr_t *base)
{
	struct naming naming = {address, path, capacity, 0};
	bool is_found = walk(path_of_holder, &naming);
	*base = naming.base;
	return is_found;
}

void
elf_pin_wanted(void)
{
	char path[PATH_MAX];
	for (int i = 0; i < PIN_LIMIT && pins[i].address; i++)
		if (!pins[i].is_pinned &&
		    elf_locate(pins[i].address, path, sizeof(path),
			       &(uintptr_t){0}))
			pins[i].is_pinned = elf_keep(path);
}

static int
read_generation(struct dl_phdr_info *info, size_t size, void *argument)
{
	(void)size;
	*(uint64_t *)argument = info->dlpi_adds + info->dlpi_subs;
	return 1;
}

uint64_t
elf_generation(void)
{
	uint64_t generation = 0;
	walk(read_generation, &generation);
	return generation;
}

#include "image.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "base.h"

/* The type that newer cubins give to a variable on the device. */
#define STT_CUDA_OBJECT 13

/* A kernel's section of attributes, as `cuobjdump -elf` lists them. */
#define INFO_PREFIX ".nv.info."
#define INFO_HAS_PAYLOAD 4
#define INFO_PARAMETER 0x17
#define PARAMETER_SIZE_SHIFT 18

struct info_header {
	uint8_t format;
	uint8_t attribute;
	uint16_t payload_bytes;
};

struct info_parameter {
	uint32_t unused;
	uint16_t position;
	uint16_t offset;
	uint32_t flags;
};

static struct symbol *
add_symbol(struct symbol **list, const char *name, size_t length)
{
	struct symbol *symbol = must_calloc(1, sizeof(*symbol) + length + 1);
	memcpy(symbol->name, name, length);
	symbol->next = *list;
	*list = symbol;
	return symbol;
}

/* An image need not be aligned, so its records are copied out. */
static Elf64_Shdr
section_at(const char *data, const Elf64_Ehdr *header, size_t index)
{
	Elf64_Shdr section;
	memcpy(&section, data + header->e_shoff + index * sizeof(section),
	       sizeof(section));
	return section;
}

static void
read_variables(struct image *image, const char *data, const Elf64_Shdr *table,
	       const char *names)
{
	Elf64_Sym symbol;
	for (size_t at = 0; at < table->sh_size; at += sizeof(symbol)) {
		memcpy(&symbol, data + table->sh_offset + at, sizeof(symbol));
		int type = ELF64_ST_TYPE(symbol.st_info);
		const char *name = names + symbol.st_name;
		if (type == STT_OBJECT || type == STT_CUDA_OBJECT)
			add_symbol(&image->variables, name, strlen(name))
				->size = symbol.st_size;
	}
}

static void
read_attributes(struct signature *signature, const char *at, const char *end)
{
	struct info_header header;
	struct info_parameter parameter;
	while (at + sizeof(header) <= end) {
		memcpy(&header, at, sizeof(header));
		at += sizeof(header);
		if (header.format != INFO_HAS_PAYLOAD)
			continue;
		if (header.attribute == INFO_PARAMETER &&
		    at + sizeof(parameter) <= end) {
			memcpy(&parameter, at, sizeof(parameter));
			if (parameter.flags >> PARAMETER_SIZE_SHIFT ==
			    sizeof(uint64_t))
				signature_add(signature, parameter.position, 1);
		}
		at += header.payload_bytes;
	}
}

static void
read_cubin(struct image *image, const char *data)
{
	Elf64_Ehdr header;
	memcpy(&header, data, sizeof(header));
	for (size_t i = 0; i < header.e_shnum; i++) {
		Elf64_Shdr section = section_at(data, &header, i);
		const char *start = data + section.sh_offset;
		const char *name =
			data + section.sh_name +
			section_at(data, &header, header.e_shstrndx).sh_offset;
		if (section.sh_type == SHT_SYMTAB) {
			Elf64_Shdr names =
				section_at(data, &header, section.sh_link);
			read_variables(image, data, &section,
				       data + names.sh_offset);
		} else if (!strncmp(name, INFO_PREFIX, strlen(INFO_PREFIX))) {
			name += strlen(INFO_PREFIX);
			struct symbol *kernel =
				add_symbol(&image->kernels, name, strlen(name));
			read_attributes(&kernel->signature, start,
					start + section.sh_size);
		}
	}
}

/* A kernel is declared as ".entry name(.param .u64 a, .param .b8 b[16])". */
static void
read_ptx(struct image *image, const char *at)
{
	static const char blanks[] = " \t\r\n";
	while ((at = strstr(at, ".entry"))) {
		at += strlen(".entry");
		at += strspn(at, blanks);
		size_t length = strcspn(at, "({ \t\r\n");
		struct symbol *kernel = add_symbol(&image->kernels, at, length);
		at += length + strspn(at + length, blanks);
		for (size_t position = 0; *at == '(' || *at == ',';
		     position++) {
			length = 1 + strcspn(at + 1, ",)");
			if (memmem(at, length, ".u64", 4) ||
			    memmem(at, length, ".b64", 4))
				signature_add(&kernel->signature, position, 1);
			at += length;
		}
	}
}

struct image
image_read(const void *data)
{
	struct image image = {0};
	if (strncmp(data, ELFMAG, SELFMAG) == 0)
		read_cubin(&image, data);
	else
		read_ptx(&image, data);
	return image;
}

static void
free_symbols(struct symbol *list)
{
	while (list) {
		struct symbol *next = list->next;
		signature_free(&list->signature);
		free(list);
		list = next;
	}
}

void
image_free(struct image *image)
{
	free_symbols(image->variables);
	free_symbols(image->kernels);
}

const struct symbol *
image_find(const struct symbol *list, const char *name)
{
	while (list && strcmp(list->name, name) != 0)
		list = list->next;
	return list;
}

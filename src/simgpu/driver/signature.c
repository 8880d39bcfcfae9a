#include "signature.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "calls.h"

/*
 * Other structures are passed over. PyTorch leaves the unused parts of its own
 * unset, so they hold addresses that were left on the stack, and a kernel that
 * is sound on hardware would fault here.
 */
static const char *const arrays[] = {"std::array<", "at::detail::Array<"};
static const char *const starting_with_a_pointer[] = {
	"at::cuda::detail::TensorInfo<",
	"at::GenericPackedTensorAccessor<",
	"at::native::(anonymous namespace)::TensorListMetadata<",
	"at::native::(anonymous namespace)::TensorListScalarListMetadata<",
	"at::native::(anonymous namespace)::FusedOptimizerTensorListMetadata<",
	"at::native::(anonymous namespace)::CatArrInputTensorMetadata<",
};

static char *(*demangle)(const char *name, char *, size_t *, int *);

void
signature_add(struct signature *signature, size_t position, size_t words)
{
	for (size_t word = 0; word < words; word++) {
		signature->places =
			must_realloc(signature->places, signature->count + 1,
				     sizeof(*signature->places));
		signature->places[signature->count++] = (struct pointer_place){
			(uint16_t)position, (uint16_t)word};
	}
}

void
signature_free(struct signature *signature)
{
	free(signature->places);
	*signature = (struct signature){0};
}

static bool
is_mangled(const char *name)
{
	return name && strncmp(name, "_Z", 2) == 0;
}

void
signature_prepare(const char *name)
{
	if (demangle || !is_mangled(name))
		return;
	/* The loader's lock may be held by a thread that calls the driver. */
	driver_unlock();
	void *library = dlopen("libstdc++.so.6", RTLD_NOW);
	void *function = library ? dlsym(library, "__cxa_demangle") : NULL;
	driver_lock();
	memcpy(&demangle, &function, sizeof(function));
}

/* Goes back from `at` to a comma or an opening bracket of the same depth. */
static char *
item_start(const char *text, char *at)
{
	for (int depth = 0; at-- > text;) {
		if (strchr(")>]}", *at))
			depth++;
		else if (strchr("(<[{", *at) ? depth-- == 0
					     : *at == ',' && depth == 0)
			return at;
	}
	return NULL;
}

static bool
is_instance(const char *type, const char *const *templates, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (strncmp(type, templates[i], strlen(templates[i])) == 0)
			return type[strlen(type) - 1] == '>';
	}
	return false;
}

static size_t
leading_pointers(const char *type)
{
	if (type[strlen(type) - 1] == '*' ||
	    is_instance(type, starting_with_a_pointer,
			LENGTH(starting_with_a_pointer)))
		return 1;
	/* Such as "std::array<char*, 3ul>". */
	const char *comma = strrchr(type, ',');
	if (is_instance(type, arrays, LENGTH(arrays)) && comma &&
	    comma[-1] == '*' && strchr(comma, '>')[1] == '\0')
		return strtoul(comma + 1, NULL, 10);
	return 0;
}

/* Cuts the list at the end of `text` into types, and gives the first. */
static char *
split_parameters(char *text, char *end)
{
	if (*end != ')')
		return NULL;
	*end = '\0';
	char *at = end;
	while ((at = item_start(text, at)) && *at == ',')
		*at = '\0';
	return at && *at == '(' ? at + 1 : NULL;
}

bool
signature_from_name(struct signature *signature, const char *name)
{
	char *text = demangle && is_mangled(name)
			     ? demangle(name, NULL, NULL, NULL)
			     : NULL;
	if (!text)
		return false;
	char *end = text + strlen(text) - 1;
	char *first = split_parameters(text, end);
	size_t position = 0;
	for (char *type = first; type && type < end; type += strlen(type) + 1) {
		type += strspn(type, " ");
		/* An empty parameter pack leaves an empty item. */
		if (*type)
			signature_add(signature, position++,
				      leading_pointers(type));
	}
	bool is_read = first != NULL;
	free(text);
	return is_read;
}

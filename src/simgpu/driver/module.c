#include "module.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "costs.h"
#include "handles.h"
#include "image.h"
#include "memory.h"
#include "settings.h"

struct library {
	CUlibrary handle; /* NULL for cuModuleLoad's, which has one module. */
	struct image image;
	struct list kernels;
	struct list modules;
	struct list shares;
};

/* What a library took in one context as it was loaded. */
struct share {
	struct link link;
	struct charge charge;
};

/* A variable gets its block when it is first asked for. */
struct variable {
	struct variable *next;
	const struct symbol *symbol;
	CUdeviceptr address;
};

struct module {
	struct link link;
	CUmodule handle;
	struct library *library;
	struct context *context;
	struct possession possession;
	struct list functions;
	struct variable *variables;
};

struct function {
	CUfunction handle;
	struct module *module;
	struct kernel *kernel;
	struct link module_link;
	struct link kernel_link;
};

static struct library *
new_library(const void *image)
{
	struct library *library = must_calloc(1, sizeof(*library));
	library->image = image_read(image);
	return library;
}

static void
delete_library(struct library *library)
{
	LIST_FOR_EACH (link, &library->kernels) {
		struct kernel *kernel = CONTAINER(link, struct kernel, link);
		handle_close(kernel->handle);
		signature_free(&kernel->own_signature);
		free(kernel);
	}
	LIST_FOR_EACH (link, &library->shares) {
		struct share *share = CONTAINER(link, struct share, link);
		charge_clear(&share->charge);
		free(share);
	}
	image_free(&library->image);
	free(library);
}

/* Any name is found, since most images cannot be read. */
static struct kernel *
kernel_named(struct library *library, const char *name)
{
	LIST_FOR_EACH (link, &library->kernels) {
		struct kernel *kernel = CONTAINER(link, struct kernel, link);
		if (strcmp(kernel->name, name) == 0)
			return kernel;
	}
	size_t size = strlen(name) + 1;
	struct kernel *kernel = must_calloc(1, sizeof(*kernel) + size);
	memcpy(kernel->name, name, size);
	kernel->library = library;
	kernel->handle = handle_open(HANDLE_KERNEL, kernel, NULL);
	const struct symbol *symbol = image_find(library->image.kernels, name);
	bool has_types = signature_from_name(&kernel->own_signature, name);
	kernel->signature = symbol && !has_types ? &symbol->signature
						 : &kernel->own_signature;
	list_add(&library->kernels, &kernel->link);
	return kernel;
}

static void
free_variables(struct variable *variables, bool with_blocks)
{
	while (variables) {
		struct variable *next = variables->next;
		if (with_blocks)
			alloc_free(variables->address);
		free(variables);
		variables = next;
	}
}

/* The variables' blocks end with their context, as the module does. */
static void
destroy_module(struct possession *possession)
{
	struct module *module =
		CONTAINER(possession, struct module, possession);
	LIST_FOR_EACH (link, &module->functions) {
		struct function *function =
			CONTAINER(link, struct function, module_link);
		list_remove(&function->kernel_link);
		memory_credit(module->context->device, settings.function_bytes);
		handle_close(function->handle);
		free(function);
	}
	cost_add(COST_FREE_PAGES, settings.module_bytes);
	memory_credit(module->context->device, settings.module_bytes);
	free_variables(module->variables, false);
	handle_close(module->handle);
	list_remove(&possession->link);
	list_remove(&module->link);
	if (!module->library->handle)
		delete_library(module->library);
	live_objects.allocations--;
	free(module);
}

/* A free drops the lock, so the variables are left for when the rest is gone.
 */
static void
unload(struct module *module, struct variable **to_free)
{
	while (module->variables) {
		struct variable *variable = module->variables;
		module->variables = variable->next;
		variable->next = *to_free;
		*to_free = variable;
	}
	destroy_module(&module->possession);
}

static CUresult
load(struct library *library, struct context *context, struct module **found)
{
	LIST_FOR_EACH (link, &library->modules) {
		*found = CONTAINER(link, struct module, link);
		if ((*found)->context == context)
			return CUDA_SUCCESS;
	}
	if (!memory_charge(context->device, settings.module_bytes))
		return CUDA_ERROR_OUT_OF_MEMORY;
	cost_add(COST_ALLOC_PAGES, settings.module_bytes);
	struct module *module = must_calloc(1, sizeof(*module));
	module->library = library;
	module->context = context;
	module->handle = handle_open(HANDLE_MODULE, module, NULL);
	context_possess(context, &module->possession, destroy_module);
	list_add(&library->modules, &module->link);
	live_objects.allocations++;
	*found = module;
	return CUDA_SUCCESS;
}

/* Under lazy loading, a kernel takes its room when it is first named. */
static CUresult
load_function(struct kernel *kernel, struct module *module, CUfunction *handle)
{
	LIST_FOR_EACH (link, &kernel->functions) {
		struct function *function =
			CONTAINER(link, struct function, kernel_link);
		if (function->module == module) {
			*handle = function->handle;
			return CUDA_SUCCESS;
		}
	}
	if (!memory_charge(module->context->device, settings.function_bytes))
		return CUDA_ERROR_OUT_OF_MEMORY;
	struct function *function = must_calloc(1, sizeof(*function));
	function->module = module;
	function->kernel = kernel;
	function->handle = handle_open(HANDLE_FUNCTION, function, NULL);
	list_add(&module->functions, &function->module_link);
	list_add(&kernel->functions, &function->kernel_link);
	*handle = function->handle;
	return CUDA_SUCCESS;
}

CUresult
module_find_kernel(CUfunction handle, struct context *context,
		   const struct kernel **found)
{
	const struct function *function =
		handle_object(HANDLE_FUNCTION, handle);
	if (function && function->module->context == context) {
		*found = function->kernel;
		return CUDA_SUCCESS;
	}
	struct module *module;
	struct kernel *kernel = handle_object(HANDLE_KERNEL, handle);
	if (!kernel)
		return CUDA_ERROR_INVALID_HANDLE;
	*found = kernel;
	TRY(load(kernel->library, context, &module));
	return load_function(kernel, module, &handle);
}

CUresult
module_load(CUmodule *handle, const void *image)
{
	if (!handle || !image)
		return CUDA_ERROR_INVALID_VALUE;
	struct library *library = new_library(image);
	struct module *module;
	CUresult result = load(library, context_current(), &module);
	if (result == CUDA_SUCCESS)
		*handle = module->handle;
	else
		delete_library(library);
	return result;
}

/* The file is not read, so its image declares nothing. */
static CUresult
check_file(const char *path)
{
	if (!path)
		return CUDA_ERROR_INVALID_VALUE;
	return access(path, R_OK) ? CUDA_ERROR_FILE_NOT_FOUND : CUDA_SUCCESS;
}

CUresult
module_load_file(CUmodule *handle, const char *path)
{
	TRY(check_file(path));
	return module_load(handle, "");
}

CUresult
module_load_with_options(CUmodule *handle, const void *image, unsigned count,
			 CUjit_option *options, void **values)
{
	if (count && (!options || !values))
		return CUDA_ERROR_INVALID_VALUE;
	return module_load(handle, image);
}

CUresult
module_unload(CUmodule handle)
{
	struct module *module = handle_object(HANDLE_MODULE, handle);
	if (!module)
		return CUDA_ERROR_INVALID_HANDLE;
	if (module->library->handle)
		return CUDA_ERROR_NOT_PERMITTED;
	struct variable *variables = NULL;
	unload(module, &variables);
	free_variables(variables, true);
	return CUDA_SUCCESS;
}

CUresult
module_get_global(CUdeviceptr *address, size_t *size, CUmodule handle,
		  const char *name)
{
	struct module *module = handle_object(HANDLE_MODULE, handle);
	if (!module)
		return CUDA_ERROR_INVALID_HANDLE;
	if (module->context != context_current())
		return CUDA_ERROR_INVALID_CONTEXT;
	if (!name)
		return CUDA_ERROR_INVALID_VALUE;
	const struct symbol *symbol =
		image_find(module->library->image.variables, name);
	if (!symbol)
		return CUDA_ERROR_NOT_FOUND;

	struct variable *variable = module->variables;
	while (variable && variable->symbol != symbol)
		variable = variable->next;
	if (!variable) {
		CUdeviceptr block;
		TRY(alloc_device(&block, larger(symbol->size, 1)));
		variable = must_calloc(1, sizeof(*variable));
		*variable = (struct variable){module->variables, symbol, block};
		module->variables = variable;
	}
	if (address)
		*address = variable->address;
	if (size)
		*size = symbol->size;
	return CUDA_SUCCESS;
}

CUresult
module_get_function(CUfunction *function, CUmodule handle, const char *name)
{
	signature_prepare(name);
	struct module *module = handle_object(HANDLE_MODULE, handle);
	if (!module)
		return CUDA_ERROR_INVALID_HANDLE;
	if (!function || !name)
		return CUDA_ERROR_INVALID_VALUE;
	return load_function(kernel_named(module->library, name), module,
			     function);
}

CUresult
module_get_loading_mode(CUmoduleLoadingMode *mode)
{
	if (!mode)
		return CUDA_ERROR_INVALID_VALUE;
	*mode = CU_MODULE_LAZY_LOADING;
	return CUDA_SUCCESS;
}

static CUresult
take_shares(struct library *library)
{
	LIST_FOR_EACH (link, &contexts) {
		struct context *context = CONTAINER(link, struct context, link);
		if (!context->id || context->green_handle)
			continue;
		struct share *share = must_calloc(1, sizeof(*share));
		list_add(&library->shares, &share->link);
		TRY(charge_set(&share->charge, context,
			       settings.library_bytes));
	}
	return CUDA_SUCCESS;
}

CUresult
library_load(CUlibrary *handle, const void *image, CUjit_option *jit_options,
	     void **jit_values, unsigned jit_count, CUlibraryOption *options,
	     void **values, unsigned count)
{
	if (!handle || !image || (jit_count && (!jit_options || !jit_values)) ||
	    (count && (!options || !values)))
		return CUDA_ERROR_INVALID_VALUE;
	struct library *library = new_library(image);
	if (take_shares(library) != CUDA_SUCCESS) {
		delete_library(library);
		return CUDA_ERROR_OUT_OF_MEMORY;
	}
	*handle = library->handle = handle_open(HANDLE_LIBRARY, library, NULL);
	return CUDA_SUCCESS;
}

CUresult
library_load_file(CUlibrary *handle, const char *path,
		  CUjit_option *jit_options, void **jit_values,
		  unsigned jit_count, CUlibraryOption *options, void **values,
		  unsigned count)
{
	TRY(check_file(path));
	return library_load(handle, "", jit_options, jit_values, jit_count,
			    options, values, count);
}

CUresult
library_unload(CUlibrary handle)
{
	struct library *library = handle_object(HANDLE_LIBRARY, handle);
	if (!library)
		return CUDA_ERROR_INVALID_HANDLE;
	handle_close(handle);
	struct variable *variables = NULL;
	LIST_FOR_EACH (link, &library->modules)
		unload(CONTAINER(link, struct module, link), &variables);
	delete_library(library);
	free_variables(variables, true);
	return CUDA_SUCCESS;
}

CUresult
library_get_kernel(CUkernel *kernel, CUlibrary handle, const char *name)
{
	signature_prepare(name);
	struct library *library = handle_object(HANDLE_LIBRARY, handle);
	if (!library)
		return CUDA_ERROR_INVALID_HANDLE;
	if (!kernel || !name)
		return CUDA_ERROR_INVALID_VALUE;
	*kernel = kernel_named(library, name)->handle;
	return CUDA_SUCCESS;
}

CUresult
library_get_module(CUmodule *answer, CUlibrary handle)
{
	struct library *library = handle_object(HANDLE_LIBRARY, handle);
	struct module *module;
	if (!library)
		return CUDA_ERROR_INVALID_HANDLE;
	if (!answer)
		return CUDA_ERROR_INVALID_VALUE;
	TRY(load(library, context_current(), &module));
	*answer = module->handle;
	return CUDA_SUCCESS;
}

CUresult
library_get_global(CUdeviceptr *address, size_t *size, CUlibrary handle,
		   const char *name)
{
	CUmodule module;
	TRY(library_get_module(&module, handle));
	return module_get_global(address, size, module, name);
}

CUresult
library_get_function(CUfunction *function, CUkernel handle)
{
	struct kernel *kernel = handle_object(HANDLE_KERNEL, handle);
	struct module *module;
	if (!kernel)
		return CUDA_ERROR_INVALID_HANDLE;
	if (!function)
		return CUDA_ERROR_INVALID_VALUE;
	TRY(load(kernel->library, context_current(), &module));
	return load_function(kernel, module, function);
}

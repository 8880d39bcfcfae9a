#include "registry.h"

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>

struct registered {
	struct registered *next;
	const void *stub;
	const char *name;    /* It lives as long as the stub does. */
	CUfunction function; /* Of its last launch, or NULL. */
	unsigned long long context_id;
};

/* Registration takes no lock, since a forked child may load a library. */
static struct registered *_Atomic unsorted;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *entries;     /* Guarded by lock. A tsearch() tree, by stub. */
static CUlibrary library; /* Guarded by lock. */

static int
compare(const void *a, const void *b)
{
	uintptr_t first = (uintptr_t)((const struct registered *)a)->stub;
	uintptr_t second = (uintptr_t)((const struct registered *)b)->stub;
	return (first > second) - (first < second);
}

/* A stub's address may be used again after a dlclose, so the newest wins. */
static void
sort_new_entries_locked(void)
{
	struct registered *oldest = NULL;
	struct registered *next = atomic_exchange(&unsorted, NULL);
	for (struct registered *entry; (entry = next); oldest = entry) {
		next = entry->next;
		entry->next = oldest;
	}
	for (struct registered *entry = oldest; entry; entry = next) {
		next = entry->next;
		struct registered **place = tsearch(entry, &entries, compare);
		if (!place)
			abort();
		if (*place != entry)
			free(*place);
		*place = entry;
	}
}

static int
load_function_locked(const struct driver *cu, const char *name,
		     CUfunction *function)
{
	CUkernel kernel;
	if (!library)
		TRY(cu->LibraryLoadData(&library, "simulated kernels", NULL,
					NULL, 0, NULL, NULL, 0));
	TRY(cu->LibraryGetKernel(&kernel, library, name));
	return cu->KernelGetFunction(function, kernel);
}

static int
find_locked(const struct driver *cu, const void *stub,
	    unsigned long long context_id, CUfunction *function)
{
	sort_new_entries_locked();
	struct registered **place =
		tfind(&(struct registered){.stub = stub}, &entries, compare);
	if (!place) {
		int result = cu->KernelGetFunction(function, (CUkernel)stub);
		/* A C program has no nvcc, and may launch any address. */
		return result == CUDA_ERROR_INVALID_HANDLE
			       ? load_function_locked(cu, "unregistered",
						      function)
			       : result;
	}
	struct registered *entry = *place;
	if (!entry->function || entry->context_id != context_id) {
		TRY(load_function_locked(cu, entry->name, &entry->function));
		entry->context_id = context_id;
	}
	*function = entry->function;
	return cudaSuccess;
}

int
registry_find(const struct driver *cu, const void *stub, CUfunction *function)
{
	unsigned long long context_id;
	if (!stub)
		return cudaErrorInvalidDeviceFunction;
	/* A forked child fails here, before the lock. */
	TRY(cu->CtxGetId(NULL, &context_id));
	pthread_mutex_lock(&lock);
	int result = find_locked(cu, stub, context_id, function);
	pthread_mutex_unlock(&lock);
	return result;
}

/*
 * These are declared only in headers that nvcc alone can read. They run before
 * main, and must not start the driver. Unread arguments are left out.
 */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

EXPORTED void
__cudaRegisterFunction(void **binary, const void *stub, const char *name)
{
	(void)binary;
	struct registered *entry = malloc(sizeof(*entry));
	if (!entry)
		abort();
	*entry = (struct registered){
		.next = unsorted, .stub = stub, .name = name};
	while (!atomic_compare_exchange_weak(&unsorted, &entry->next, entry))
		continue;
}

EXPORTED void **
__cudaRegisterFatBinary(void)
{
	static void *binary;
	return &binary;
}

EXPORTED void
__cudaRegisterFatBinaryEnd(void)
{
}

EXPORTED void
__cudaUnregisterFatBinary(void)
{
}

EXPORTED void
__cudaRegisterVar(void)
{
}

EXPORTED char
__cudaInitModule(void)
{
	return 1;
}

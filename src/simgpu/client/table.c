#include "table.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>
#include <string.h>

#define PER_THREAD_SINCE 7000
#define HAS_STREAM_NOARG false
#define HAS_STREAM_PLAIN false
#define HAS_STREAM_PTSZ true
#define HAS_STREAM_PTDS true

static const struct query {
	const char *name;
	int version;
	bool has_stream;
	size_t offset;
} queries[] = {
#define ROW(form, name, suffix, since, ...)                                    \
	{"cu" #name, since, HAS_STREAM_##form,                                 \
	 offsetof(struct driver, name##suffix)},
#include "../entry_points.inc"
#undef ROW
};

static pthread_once_t loaded = PTHREAD_ONCE_INIT;
static bool is_loaded;

struct driver tables[2];
static struct driver *const legacy = &tables[false];
static struct driver *const per_thread = &tables[true];

/* Called through pointers of every signature, and reads no argument. */
static int
missing(void)
{
	return CUDA_ERROR_NOT_SUPPORTED;
}

static void
resolve(struct driver *table, const struct query *query, int version,
	cuuint64_t flags)
{
	void *function = NULL;
	if (version <= CUDA_VERSION)
		legacy->GetProcAddress_v2(query->name, &function, version,
					  flags, NULL);
	if (!function)
		function = (void *)missing;
	memcpy((char *)table + query->offset, &function, sizeof(function));
}

static void
load(void)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW);
	void *lookup = library ? dlsym(library, "cuGetProcAddress_v2") : NULL;
	if (!lookup)
		return;

	/* NVIDIA's runtime opens with these two, and uses the second answer. */
	memcpy(&legacy->GetProcAddress_v2, &lookup, sizeof(lookup));
	legacy->GetProcAddress_v2("", &lookup, 0, 0, NULL);
	if (legacy->GetProcAddress_v2("cuGetProcAddress", &lookup, 12000, 0,
				      NULL) ||
	    !lookup)
		return;
	memcpy(&legacy->GetProcAddress_v2, &lookup, sizeof(lookup));

	for (size_t i = 0; i < LENGTH(queries); i++)
		resolve(legacy, &queries[i], queries[i].version, 0);
	*per_thread = *legacy;
	for (size_t i = 0; i < LENGTH(queries); i++) {
		int version = queries[i].version;
		if (queries[i].has_stream)
			resolve(per_thread, &queries[i],
				version > PER_THREAD_SINCE ? version
							   : PER_THREAD_SINCE,
				CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
	}
	is_loaded = true;
}

bool
table_load(void)
{
	pthread_once(&loaded, load);
	return is_loaded;
}

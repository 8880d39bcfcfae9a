#include "unit.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/elf.h"

#define FILE_NAME "libnameless.so"

/* ThreadSanitizer tracks memory in cells of this size. */
#define CELL_BYTES 8

struct loading {
	char path[PATH_MAX];
	pthread_t thread;
	atomic_bool is_done;
};

static void *
load(void *argument)
{
	struct loading *loading = argument;
	void *library = dlopen(loading->path, RTLD_NOW);
	atomic_store_explicit(&loading->is_done, true, memory_order_relaxed);
	return library;
}

/*
 * Only the loader's own lock orders the load before what follows, as in a job.
 * The path's length is `remainder` past a whole number of cells.
 */
static const int *
load_in_another_thread(struct loading *loading, size_t remainder)
{
	char padding[CELL_BYTES + 1] = "";
	do {
		padding[strlen(padding)] = '/';
		snprintf(loading->path, sizeof(loading->path), "%s%s%s",
			 LIBRARY_FOLDER, padding, FILE_NAME);
	} while (strlen(loading->path) % CELL_BYTES != remainder);

	loading->is_done = false;
	assert_int_equal(pthread_create(&loading->thread, NULL, load, loading),
			 0);
	while (!atomic_load_explicit(&loading->is_done, memory_order_relaxed))
		sched_yield();
	return elf_symbol(FILE_NAME, "nameless_value");
}

static void
unload(struct loading *loading)
{
	void *library;
	assert_int_equal(pthread_join(loading->thread, &library), 0);
	assert_int_equal(dlclose(library), 0);
}

static void
another_threads_library_is_found_at_any_path_length(void **state)
{
	(void)state;
	const char *const prefixes[] = {"libabsent", "libnameless", NULL};
	for (size_t remainder = 0; remainder < CELL_BYTES; remainder++) {
		struct loading loading;
		const int *value = load_in_another_thread(&loading, remainder);
		assert_non_null(value);
		assert_int_equal(*value, 7);
		assert_ptr_equal(elf_loaded_library(prefixes), prefixes[1]);

		char name[sizeof(FILE_NAME)];
		assert_true(elf_file_name(value, name, sizeof(name)));
		assert_string_equal(name, FILE_NAME);
		assert_true(elf_file_name(value, name, sizeof("lib")));
		assert_string_equal(name, "lib");

		unload(&loading);
		assert_null(elf_loaded_library(prefixes));
	}
}

static void
a_library_that_came_later_has_no_startup_symbols(void **state)
{
	(void)state;
	struct loading loading;
	assert_non_null(load_in_another_thread(&loading, 0));
	assert_null(elf_startup_symbol("nameless_value"));
	assert_ptr_equal(elf_startup_symbol("_cmocka_run_group_tests"),
			 dlsym(RTLD_DEFAULT, "_cmocka_run_group_tests"));
	unload(&loading);
}

static void
a_pinned_library_outlives_its_unloading(void **state)
{
	(void)state;
	struct loading loading;
	const int *value = load_in_another_thread(&loading, 0);
	assert_false(elf_pin(value));
	elf_pin_wanted();
	assert_true(elf_pin(value));
	unload(&loading);
	assert_ptr_equal(elf_symbol(FILE_NAME, "nameless_value"), value);
}

int
main(void)
{
	/* The pin is for good, so its test is last. */
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			another_threads_library_is_found_at_any_path_length),
		cmocka_unit_test(
			a_library_that_came_later_has_no_startup_symbols),
		cmocka_unit_test(a_pinned_library_outlives_its_unloading),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

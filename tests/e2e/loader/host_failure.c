/*
 * A preload that fails one of libvrampool.so's own requests for host memory.
 * Those of the job and the driver go through.
 */
#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* No header may declare these, since each has its own parameter names. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
void *malloc(size_t size);
void *calloc(size_t count, size_t size);
void *realloc(void *old, size_t size);
void *mmap64(void *hint, size_t size, int access, int flags, int file,
	     off_t offset);

/* Fails the nth request from now, or with 0 none. Gives the count so far. */
uint64_t host_failure_arm(uint64_t nth);

static uintptr_t code_start;
static uintptr_t code_size;
static atomic_uint_fast64_t request_count;
static atomic_uint_fast64_t failing_request;

static int
find_code(struct dl_phdr_info *library, size_t size, void *unused)
{
	(void)size;
	(void)unused;
	if (!strstr(library->dlpi_name, "libvrampool.so"))
		return 0;
	for (int i = 0; i < library->dlpi_phnum; i++) {
		if (library->dlpi_phdr[i].p_flags & PF_X) {
			code_start = library->dlpi_addr +
				     library->dlpi_phdr[i].p_vaddr;
			code_size = library->dlpi_phdr[i].p_memsz;
		}
	}
	return 1;
}

__attribute__((constructor)) static void
on_load(void)
{
	dl_iterate_phdr(find_code, NULL);
}

uint64_t
host_failure_arm(uint64_t nth)
{
	failing_request = nth ? request_count + nth : 0;
	return request_count;
}

static bool
fails(const void *caller)
{
	if ((uintptr_t)caller - code_start >= code_size ||
	    ++request_count != failing_request)
		return false;
	errno = ENOMEM;
	return true;
}

#define FAILS fails(__builtin_return_address(0))

void *
malloc(size_t size)
{
	return FAILS ? NULL : __libc_malloc(size);
}

void *
calloc(size_t count, size_t size)
{
	return FAILS ? NULL : __libc_calloc(count, size);
}

void *
realloc(void *old, size_t size)
{
	return FAILS ? NULL : __libc_realloc(old, size);
}

void *
mmap64(void *hint, size_t size, int access, int flags, int file, off_t offset)
{
	return (void *)(FAILS ? -1
			      : syscall(SYS_mmap, hint, size, access, flags,
					file, offset));
}

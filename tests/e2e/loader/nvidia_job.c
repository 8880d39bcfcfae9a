/*
 * Linked to NVIDIA's own runtime. That runtime stops on a stand-in driver
 * before it allocates, so this looks at what it was given: the function
 * pointers that it has stored in its own writable memory.
 */
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

struct census {
	uintptr_t complement; /* Inverted, so that it cannot find itself. */
	/* Not its path, since TSan can mistake reading paths for a race. */
	uintptr_t runtime_base;
	int count;
};

__attribute__((no_sanitize("address", "thread"))) static int
count_in_object(struct dl_phdr_info *info, size_t size, void *argument)
{
	(void)size;
	struct census *census = argument;
	if (*info->dlpi_name && info->dlpi_addr != census->runtime_base)
		return 0;
	for (int i = 0; i < info->dlpi_phnum; i++) {
		const Elf64_Phdr *header = &info->dlpi_phdr[i];
		if (header->p_type != PT_LOAD || !(header->p_flags & PF_W))
			continue;
		uintptr_t start = info->dlpi_addr + header->p_vaddr;
		for (uintptr_t at = (start + 7) & ~(uintptr_t)7;
		     at + 8 <= start + header->p_memsz; at += 8)
			census->count +=
				*(uintptr_t *)at == ~census->complement;
	}
	return 0;
}

int
main(void)
{
	void *block;
	cudaMalloc(&block, 1 << 20);

	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	Dl_info info;
	if (!dladdr(cudaGetErrorName(cudaSuccess), &info))
		return 1;
	struct census census = {
		.complement = ~(uintptr_t)dlsym(driver, "cuMemAlloc_v2"),
		.runtime_base = (uintptr_t)info.dli_fbase,
	};
	dl_iterate_phdr(count_in_object, &census);
	dladdr((void *)~census.complement, &info);
	printf("%s %s\n", census.count > 0 ? "holds" : "lacks",
	       strrchr(info.dli_fname, '/') + 1);
	return 0;
}

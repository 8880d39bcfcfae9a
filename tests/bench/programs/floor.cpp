/* Adds up the modelled time until the pool holds a floor of the given size. */
#include <dlfcn.h>
#include <unistd.h>

#include "allocator.h"
#include "support.h"

constexpr uint64_t PATIENCE_NS = 30000 * MILLISECOND_NS;

int
main(int argc, char **argv)
{
	if (argc != 2)
		fail("usage", "floor BYTES");
	uint64_t floor_bytes = whole_number(argv[1]);
	start();
	auto *used_bytes = (uint64_t(*)(int))dlsym(
		dlopen("libcuda.so.1", RTLD_NOW), "simgpu_used_bytes");
	if (!used_bytes)
		fail("floor", "this needs the simulated GPU");

	if (!allocator_take(KIB, nullptr))
		fail("floor", "the first allocation was refused");
	/* What a background thread takes afterwards counts too. */
	uint64_t end_ns = wall_ns() + PATIENCE_NS;
	while (used_bytes(0) < floor_bytes && wall_ns() < end_ns)
		usleep(1000);
	finish({
		{"fits", double(used_bytes(0) >= floor_bytes)},
		{"modelled_ns", double(modelled_ns())},
		{"memory_calls", double(memory_calls())},
	});
}

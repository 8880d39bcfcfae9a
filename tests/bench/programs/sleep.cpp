/* Times a sleep and a wake, in turn with plain copies of the same bytes. */
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <functional>
#include <map>
#include <sys/mman.h>
#include <unistd.h>

#include "allocator.h"
#include "support.h"

constexpr uint64_t PIECE_BYTES = 2 * MIB;

static uint64_t size_bytes;
static char *block;
static char *pinned[2];
static cudaStream_t streams[2];
static std::map<std::string, double> least;

static void
note(const std::string &name, double value)
{
	least[name] =
		least.contains(name) ? std::min(least[name], value) : value;
}

static void
note_time(const std::string &name, const std::function<void()> &work)
{
	uint64_t began_ns = wall_ns();
	work();
	note(name, double(wall_ns() - began_ns));
}

/* Untouched memory with huge pages, as a sleep takes. */
struct host_copy {
	char *mapped = (char *)mmap(nullptr, size_bytes + PIECE_BYTES,
				    PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *bytes = mapped + -(uintptr_t)mapped % PIECE_BYTES;

	host_copy()
	{
		if (mapped == MAP_FAILED)
			fail("sleep", "the host has too little memory");
		madvise(bytes, size_bytes, MADV_HUGEPAGE);
	}

	void drop()
	{
		munmap(mapped, size_bytes + PIECE_BYTES);
	}
};

static void
wait_for(uint64_t piece)
{
	check(cudaStreamSynchronize(streams[piece % 2]), "a copy");
}

static void
queue(uint64_t piece, cudaMemcpyKind kind)
{
	char *on_card = block + piece * PIECE_BYTES;
	char *on_host = pinned[piece % 2];
	bool is_out = kind == cudaMemcpyDeviceToHost;
	check(cudaMemcpyAsync(is_out ? on_host : on_card,
			      is_out ? on_card : on_host, PIECE_BYTES, kind,
			      streams[piece % 2]),
	      "cudaMemcpyAsync");
}

/* Without the card, these two time the CPU's part alone. */
static void
staged_out(host_copy &copy, bool uses_card)
{
	uint64_t count = size_bytes / PIECE_BYTES;
	for (uint64_t next = 0; next <= count; next++) {
		if (uses_card && next < count)
			queue(next, cudaMemcpyDeviceToHost);
		if (uses_card && next > 0)
			wait_for(next - 1);
		if (next > 0)
			memcpy(copy.bytes + (next - 1) * PIECE_BYTES,
			       pinned[(next - 1) % 2], PIECE_BYTES);
	}
}

static void
staged_in(host_copy &copy, bool uses_card)
{
	for (uint64_t piece = 0; piece < size_bytes / PIECE_BYTES; piece++) {
		wait_for(piece);
		memcpy(pinned[piece % 2], copy.bytes + piece * PIECE_BYTES,
		       PIECE_BYTES);
		if (uses_card)
			queue(piece, cudaMemcpyHostToDevice);
	}
	wait_for(0);
	wait_for(1);
	copy.drop();
}

/*
 * The simulator keeps a card's bytes on its heap, which a sleep empties and a
 * wake fills. A fill of whole pages empties it too, so a copy pays the same.
 */
static void
empty_simulated_pages()
{
	if (is_simulated())
		check(cudaMemset(block, 0, size_bytes), "cudaMemset");
	check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
}

static void
time_copies()
{
	host_copy staged;
	note_time("staged_out_ns", [&] {
		staged_out(staged, true);
		empty_simulated_pages();
	});
	note_time("staged_in_ns", [&] { staged_in(staged, true); });

	host_copy direct;
	note_time("direct_out_ns", [&] {
		check(cudaMemcpy(direct.bytes, block, size_bytes,
				 cudaMemcpyDeviceToHost),
		      "cudaMemcpy");
		empty_simulated_pages();
	});
	note_time("direct_in_ns", [&] {
		check(cudaMemcpy(block, direct.bytes, size_bytes,
				 cudaMemcpyHostToDevice),
		      "cudaMemcpy");
		check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
		direct.drop();
	});

	host_copy alone;
	note_time("cpu_out_ns", [&] { staged_out(alone, false); });
	note_time("cpu_in_ns", [&] { staged_in(alone, false); });
}

static uint64_t
bus_ns()
{
	auto *read = (uint64_t(*)())dlsym(dlopen("libcuda.so.1", RTLD_NOW),
					  "simgpu_modelled_copy_ns");
	return read ? read() : 0;
}

static void
note_model(const std::string &way, const std::function<void()> &work)
{
	uint64_t calls_before_ns = modelled_ns();
	uint64_t bus_before_ns = bus_ns();
	work();
	note("calls_" + way + "_ns", double(modelled_ns() - calls_before_ns));
	note("bus_" + way + "_ns", double(bus_ns() - bus_before_ns));
}

/* The job times its own sleep, so the command's start is left out. */
static void
sleep_on_command(const std::string &command)
{
	std::string line =
		"'" + command + "' sleep --json " + std::to_string(getpid());
	FILE *output = popen(line.c_str(), "r");
	char reply[4096] = "";
	if (!output || !fgets(reply, sizeof(reply), output) || pclose(output))
		fail("the job did not sleep", reply);
	const char *key = "\"duration_ms\":";
	note("pool_out_ns",
	     atof(strstr(reply, key) + strlen(key)) * MILLISECOND_NS);
}

static void
time_pool(const std::string &command)
{
	note_model("out", [&] { sleep_on_command(command); });
	char byte;
	note_model("in", [&] {
		note_time("pool_in_ns", [&] {
			check(cudaMemcpy(&byte, block, 1,
					 cudaMemcpyDeviceToHost),
			      "the wake");
		});
	});
}

/* No two words are alike, so no page is stored as a single byte. */
static void
pass_over_bytes(bool writes)
{
	std::vector<uint64_t> words(PIECE_BYTES / sizeof(uint64_t));
	for (uint64_t at = 0; at < size_bytes; at += PIECE_BYTES) {
		for (size_t i = 0; i < words.size(); i++)
			words[i] = ~(at + i);
		check(writes ? cudaMemcpy(block + at, words.data(), PIECE_BYTES,
					  cudaMemcpyHostToDevice)
			     : cudaMemcpy(pinned[0], block + at, PIECE_BYTES,
					  cudaMemcpyDeviceToHost),
		      "cudaMemcpy");
		if (!writes && memcmp(pinned[0], words.data(), PIECE_BYTES))
			fail("sleep", "the bytes have changed");
	}
}

int
main(int argc, char **argv)
{
	if (argc != 4)
		fail("usage", "sleep MIB ROUNDS COMMAND");
	size_bytes = whole_number(argv[1]) * MIB / PIECE_BYTES * PIECE_BYTES;
	start();
	for (int i = 0; i < 2; i++) {
		streams[i] = new_stream();
		check(cudaMallocHost((void **)&pinned[i], PIECE_BYTES),
		      "cudaMallocHost");
	}
	if (!(block = (char *)allocator_take(size_bytes, nullptr)))
		fail("sleep", "the allocation was refused");
	pass_over_bytes(true);
	for (uint64_t round = whole_number(argv[2]); round > 0; round--) {
		time_copies();
		time_pool(argv[3]);
	}
	pass_over_bytes(false);

	std::vector<figure> figures;
	for (const auto &[name, value] : least)
		figures.push_back({name, value});
	finish(figures);
}

/*
 * Finds the longest modelled time for which an idle pass blocks an allocation.
 *
 * Simulated calls do not take their modelled time, so a race would miss the
 * worst case. Instead, the pass is held at the end of each of its memory
 * calls, and an allocation is started there unless one is already waiting. If
 * the allocation cannot finish while the pass is held, it is charged that
 * call's whole cost. This assumes nothing about the pool's locks or steps.
 *
 * The simulator has one lock, which it drops as each call ends. Standing in for
 * pthread_mutex_unlock therefore gives us the end of every call.
 */
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <span>
#include <unistd.h>
#include <vector>

#include "allocator.h"
#include "support.h"

/* Large, and never freed, so that no cache in front of the pool serves it. */
constexpr uint64_t PROBE_BYTES = 2 * MIB;

constexpr uint64_t LEAST_BLOCK_BYTES = 4 * MIB;
constexpr uint64_t MOST_BLOCK_BYTES = 1024 * MIB;

/* The passes are over when they have made no call for this long. */
constexpr uint64_t QUIET_NS = 300 * MILLISECOND_NS;
/* Each probe stops a pass, so moving a large floor could take minutes. */
constexpr int MOST_PROBES = 500;
/* A thread that has spun for this long is waiting. */
constexpr uint64_t SPINNING_NS = 20 * MILLISECOND_NS;

enum class probe {
	NONE,
	WANTED,
	CALLING
};

/* The main thread allocates. Any other belongs to the pool. */
static thread_local bool is_main_thread;
static clockid_t main_clock;
static uintptr_t simulator_start;
static uintptr_t simulator_end;

static std::atomic<bool> is_watching;
static std::atomic<uint64_t> seen_ns;
static std::atomic<uint64_t> seen_calls;
static std::atomic<probe> probe_state;
static sem_t probe_wanted;

static std::atomic<uint64_t> delay_ns; /* Of the current allocation. */
static std::atomic<uint64_t> longest_delay_ns;
static uint64_t probes;

static bool
main_thread_sleeps()
{
	/* This file describes the main thread, whoever reads it. */
	FILE *file = fopen("/proc/self/stat", "r");
	char state;
	if (!file || fscanf(file, "%*d (%*[^)]) %c", &state) != 1)
		fail("/proc/self/stat", "cannot be read");
	fclose(file);
	return state == 'S';
}

static uint64_t
main_thread_cpu_ns()
{
	timespec now;
	clock_gettime(main_clock, &now);
	return now.tv_sec * 1000 * MILLISECOND_NS + now.tv_nsec;
}

/* Waits until the allocation has finished, or can get no further. */
static bool
probe_is_blocked()
{
	uint64_t spinning_at_ns = main_thread_cpu_ns() + SPINNING_NS;
	for (;;) {
		usleep(20);
		bool is_stuck = probe_state == probe::CALLING &&
				(main_thread_sleeps() ||
				 main_thread_cpu_ns() > spinning_at_ns);
		if (probe_state == probe::NONE || !is_watching)
			return false;
		if (is_stuck)
			return true;
	}
}

static void
hold_pass(uint64_t cost_ns)
{
	uint64_t calls = memory_calls();
	bool is_new_work = seen_calls.exchange(calls) != calls;
	if (probe_state == probe::NONE) {
		/* The pool's routine looks at the card are not a pass. */
		if (!is_new_work)
			return;
		delay_ns = 0;
		probe_state = probe::WANTED;
		sem_post(&probe_wanted);
	}
	if (probe_is_blocked())
		longest_delay_ns =
			std::max(longest_delay_ns.load(), delay_ns += cost_ns);
}

static bool
belongs_to_simulator(const pthread_mutex_t *mutex)
{
	auto address = uintptr_t(mutex);
	return address >= simulator_start && address < simulator_end;
}

/* dladdr would take the loader's lock, so the extent is found beforehand. */
static int
note_simulator(dl_phdr_info *library, size_t, void *)
{
	if (!strstr(library->dlpi_name, "libcuda.so"))
		return 0;
	simulator_start = library->dlpi_addr;
	for (const auto &part :
	     std::span(library->dlpi_phdr, library->dlpi_phnum))
		simulator_end = std::max<uintptr_t>(
			simulator_end,
			simulator_start + part.p_vaddr + part.p_memsz);
	return 1;
}

extern "C" int
pthread_mutex_unlock(pthread_mutex_t *mutex) noexcept
{
	/* A guarded static could itself need a mutex. */
	static std::atomic<int (*)(pthread_mutex_t *)> unlock;
	if (!unlock)
		unlock = (int (*)(pthread_mutex_t *))dlsym(
			RTLD_NEXT, "pthread_mutex_unlock");

	/*
	 * The cost is read under the simulator's lock, so it is this thread's.
	 * Other locks are ignored: they could claim a call that is in progress.
	 */
	uint64_t cost_ns = 0;
	if (is_watching && belongs_to_simulator(mutex)) {
		uint64_t now_ns = modelled_ns();
		cost_ns = now_ns - seen_ns.exchange(now_ns);
	}
	int result = unlock.load()(mutex);
	if (cost_ns > 0 && !is_main_thread)
		hold_pass(cost_ns);
	return result;
}

static void *
take(uint64_t bytes, cudaStream_t stream)
{
	void *block = allocator_take(bytes, stream);
	if (!block)
		fail("idle", "the card is too small");
	return block;
}

static bool
probe_is_wanted()
{
	constexpr long SECOND_NS = 1000 * MILLISECOND_NS;
	timespec end;
	clock_gettime(CLOCK_REALTIME, &end);
	end.tv_nsec += QUIET_NS;
	end.tv_sec += end.tv_nsec / SECOND_NS;
	end.tv_nsec %= SECOND_NS;
	return sem_timedwait(&probe_wanted, &end) == 0;
}

static void
probe_until_quiet(cudaStream_t stream)
{
	check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
	for (int i = 0; i < MOST_PROBES && probe_is_wanted(); i++) {
		probe_state = probe::CALLING;
		take(PROBE_BYTES, stream);
		seen_calls = memory_calls();
		probe_state = probe::NONE;
		probes++;
	}
}

int
main()
{
	is_main_thread = true;
	sem_init(&probe_wanted, 0, 0);
	pthread_getcpuclockid(pthread_self(), &main_clock);
	start();
	dl_iterate_phdr(note_simulator, nullptr);
	cudaStream_t stream = new_stream();
	std::vector<std::pair<void *, uint64_t>> blocks;
	for (uint64_t bytes = LEAST_BLOCK_BYTES; bytes <= MOST_BLOCK_BYTES;
	     bytes *= 2) {
		for (int copy = 0; copy < 2; copy++) {
			/* Sizes must recur for the driver backing to cache. */
			for (int i = 0; i < 3; i++)
				allocator_give(take(bytes, stream), bytes,
					       stream);
			blocks.emplace_back(take(bytes, stream), bytes);
		}
	}

	/* Freeing every other block scatters the free pages. Then all go. */
	for (size_t first : {0, 1}) {
		for (size_t i = first; i < blocks.size(); i += 2)
			allocator_give(blocks[i].first, blocks[i].second,
				       stream);
		seen_ns = modelled_ns();
		seen_calls = memory_calls();
		is_watching = true;
		probe_until_quiet(stream);
		is_watching = false;
	}
	finish({
		{"longest_delay_ns", double(longest_delay_ns)},
		{"probes", double(probes)},
	});
}

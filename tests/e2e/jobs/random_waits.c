/*
 * Random calls beside stalled streams. Each call says which streams it asks to
 * wait for, and the simulator tells which it did wait for. Without the pool the
 * two must be equal, which proves the model. With it, no call may wait for
 * more.
 *
 * The main thread chooses each call and has one of its workers make it, so a
 * seed fixes their order. A worker may be left blocked while the others go on.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "job.h"

#define STREAMS 4
#define WORKERS 4
#define SLOTS 12
#define STEPS 600
#define REPORT_LIMIT 100
#define LARGEST_BYTES (24 * MIB)

/* What rounding, chunks and one more step of the driver's pool may add. */
#define SLACK_BYTES (40 * MIB)

/* Sets of streams are masks. A capture holds frees back as a stream does. */
#define CAPTURE (1U << STREAMS)

/* One call may see that a stream is busy, but not go on looking. */
#define POLL_LIMIT 64

/* A call is stuck once the whole process has been found asleep this often. */
#define ASLEEP_LIMIT 250
#define LOOK_NS 2000000

struct slot {
	void *block;
	size_t size_bytes;
	bool is_ordered;
	int stream;
	unsigned unready; /* The streams whose work its allocation follows. */
};

struct call {
	const char *name;
	cudaError_t (*make)(const struct call *call);
	unsigned asked;
	bool needs_pending_frees;
	int stream;
	struct slot *slot;
	void *block;
	enum cudaStreamCaptureMode mode;
};

struct worker {
	pthread_t thread;
	sem_t go;
	sem_t done;
	struct call call;
	int step;
	atomic_bool stays_blocked;
	atomic_uint waited;
	const char *_Atomic driver_call;
	unsigned polls[STREAMS];
};

static struct {
	uint64_t seed;
	uint64_t room_bytes; /* What the cap or the card leaves to the job. */
	bool is_capped;
	bool blocks_threads;
	bool has_pool;
} given;

static cudaStream_t streams[STREAMS];
static cudaStream_t captured;
static void *ballast;
static struct slot slots[SLOTS];
static struct worker workers[WORKERS];
static _Thread_local struct worker *self;
static _Thread_local bool is_main;
static atomic_int step;
static atomic_int fault_count;

/* The main thread's model. */
static uint64_t random_state;
static unsigned stalled;
static struct worker *blocked;
static struct worker *capturer;
static enum cudaStreamCaptureMode capture_mode;
static struct {
	size_t size_bytes;
	unsigned behind;
	bool is_plain;
} frees[STEPS];
static unsigned asked_count;
static unsigned short_count;

static uint64_t
below(uint64_t limit)
{
	random_state =
		random_state * 6364136223846793005u + 1442695040888963407u;
	return (random_state >> 24) % limit;
}

/* The run goes on, so that one fault does not hide another. */
static void
report(int at, const char *who, const char *what, const char *where)
{
	if (++fault_count <= REPORT_LIMIT)
		fprintf(stderr, "seed %llu, step %d: %s %s %s\n",
			(unsigned long long)given.seed, at, who, what, where);
}

/* Such a call waits only for what it names, and the simulator reports that. */
static bool
names_its_work(const char *call)
{
	return strcmp(call, "cuStreamSynchronize") == 0 ||
	       strcmp(call, "cuEventSynchronize") == 0;
}

static bool
watch(enum simgpu_encounter encounter, const char *call, CUstream stream)
{
	int index = 0;
	while (streams[index] != stream)
		CHECK(++index < STREAMS);
	if (!self) {
		if (!is_main &&
		    (encounter == SIMGPU_WAITS ||
		     (encounter == SIMGPU_MAY_WAIT && !names_its_work(call))))
			report(step, "a thread of the pool",
			       "met pending work in", call);
		return true;
	}
	if (encounter == SIMGPU_WAITS ||
	    (encounter == SIMGPU_POLLS && ++self->polls[index] > POLL_LIMIT)) {
		if (!(self->call.asked & 1U << index))
			self->driver_call = call;
		self->waited |= 1U << index;
	}
	return !self->stays_blocked;
}

static void *
work(void *worker)
{
	self = worker;
	OK(cudaSetDevice(0));
	sem_post(&self->done);
	for (;;) {
		OK(sem_wait(&self->go));
		if (!self->call.make)
			return NULL;
		memset(self->polls, 0, sizeof(self->polls));
		cudaError_t error = self->call.make(&self->call);
		if (error != cudaSuccess)
			report(self->step, self->call.name, "failed with",
			       cudaGetErrorName(error));
		sem_post(&self->done);
	}
}

/* A thread that only lacks a processor or a disk is not asleep. */
static bool
are_others_asleep(void)
{
	DIR *tasks = opendir("/proc/self/task");
	CHECK(tasks);
	int awake_count = 0;
	for (struct dirent *task; (task = readdir(tasks));) {
		char text[300];
		snprintf(text, sizeof(text), "/proc/self/task/%s/stat",
			 task->d_name);
		FILE *file = task->d_name[0] == '.' ? NULL : fopen(text, "r");
		if (!file)
			continue;
		if (fgets(text, sizeof(text), file))
			awake_count += !strstr(text, ") S ");
		fclose(file);
	}
	closedir(tasks);
	return awake_count <= 1;
}

static bool
ends_soon(struct worker *worker)
{
	struct timespec until;
	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_nsec += LOOK_NS;
	until.tv_sec += until.tv_nsec / 1000000000;
	until.tv_nsec %= 1000000000;
	return sem_timedwait(&worker->done, &until) == 0;
}

static void
set_paces(unsigned stalled_now)
{
	for (int i = 0; i < STREAMS; i++)
		OK(simgpu_set_pace(streams[i], stalled_now & 1U << i
						       ? SIMGPU_STALLED
						       : SIMGPU_LAZY));
}

/* At every call, each stalled stream has work and the others have none. */
static void
renew_work(void)
{
	for (int i = 0; i < STREAMS; i++)
		OK(stalled & 1U << i
			   ? cudaMemsetAsync(ballast, 0, 1, streams[i])
			   : cudaStreamQuery(streams[i]));
}

static void
note_finished(unsigned finished, int before_step)
{
	for (int i = 0; i < before_step; i++)
		frees[i].behind &= ~finished;
}

static void
judge(const struct worker *worker)
{
	const struct call *call = &worker->call;
	if (!given.has_pool && worker != blocked)
		EQUAL(worker->waited, call->asked);
	if (worker->waited & ~call->asked && !call->needs_pending_frees)
		report(worker->step, call->name, "waited unasked in",
		       worker->driver_call);
	asked_count += call->asked != 0;
	short_count += call->needs_pending_frees;
	/* A free need not wait for the whole of what it asks for. */
	if (!call->block)
		note_finished(call->asked, worker->step);
}

/* False if it stays blocked in the driver, as it was told to. */
static bool
await(struct worker *worker)
{
	for (int asleep_count = 0; !ends_soon(worker);) {
		if (worker->stays_blocked && worker->waited)
			return false;
		if (!are_others_asleep() || ++asleep_count < ASLEEP_LIMIT)
			continue;
		/* It waits outside the driver, for a thread that is inside. */
		worker->driver_call = blocked && blocked != worker
					      ? "another thread's call"
					      : "the library";
		worker->waited |= stalled;
		set_paces(0);
		OK(sem_wait(&worker->done));
		set_paces(stalled);
		break;
	}
	judge(worker);
	return true;
}

static void
unblock(void)
{
	blocked->stays_blocked = false;
	set_paces(stalled);
	await(blocked);
	blocked = NULL;
}

/* The capturing thread may make few calls, so it is given none. */
static struct worker *
idle_worker(void)
{
	struct worker *worker;
	do
		worker = &workers[below(WORKERS)];
	while (worker == blocked || worker == capturer);
	return worker;
}

static void
run_on(struct worker *worker, struct call call)
{
	worker->call = call;
	worker->step = step;
	worker->waited = 0;
	worker->stays_blocked =
		given.blocks_threads && call.asked && !blocked && below(3) == 0;
	sem_post(&worker->go);
	if (!await(worker))
		blocked = worker;
}

static void
run(struct call call)
{
	run_on(idle_worker(), call);
}

static cudaError_t
make_malloc(const struct call *call)
{
	struct slot *slot = call->slot;
	cudaError_t error =
		slot->is_ordered
			? cudaMallocAsync(&slot->block, slot->size_bytes,
					  streams[slot->stream])
			: cudaMalloc(&slot->block, slot->size_bytes);
	if (error != cudaSuccess)
		slot->block = NULL;
	/* No fence can be set during a capture, so the cap can refuse this. */
	return error == cudaErrorMemoryAllocation && call->needs_pending_frees
		       ? cudaSuccess
		       : error;
}

static cudaError_t
make_free(const struct call *call)
{
	return cudaFree(call->block);
}

static cudaError_t
make_free_async(const struct call *call)
{
	return cudaFreeAsync(call->block, streams[call->stream]);
}

static cudaError_t
make_stream_wait(const struct call *call)
{
	return cudaStreamSynchronize(streams[call->stream]);
}

static cudaError_t
make_device_wait(const struct call *call)
{
	(void)call;
	return cudaDeviceSynchronize();
}

static cudaError_t
make_memory_query(const struct call *call)
{
	(void)call;
	size_t bytes;
	return cudaMemGetInfo(&bytes, &bytes);
}

static cudaError_t
make_trim(const struct call *call)
{
	(void)call;
	cudaMemPool_t pool;
	OK(cudaDeviceGetDefaultMemPool(&pool, 0));
	return cudaMemPoolTrimTo(pool, 0);
}

static cudaError_t
make_short_stream(const struct call *call)
{
	(void)call;
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	void *block;
	if (cudaMallocAsync(&block, KIB, stream) == cudaSuccess)
		OK(cudaFreeAsync(block, stream));
	return cudaStreamDestroy(stream);
}

static cudaError_t
make_capture(const struct call *call)
{
	OK(cudaStreamBeginCapture(captured, call->mode));
	return cudaMemsetAsync(ballast, 0, 1, captured);
}

static cudaError_t
make_graph(const struct call *call)
{
	cudaGraph_t graph;
	cudaGraphExec_t executable;
	OK(cudaStreamEndCapture(captured, &graph));
	OK(cudaGraphInstantiate(&executable, graph, 0));
	OK(cudaGraphLaunch(executable, streams[call->stream]));
	OK(cudaGraphExecDestroy(executable));
	return cudaGraphDestroy(graph);
}

static bool
allows_unsafe_calls(void)
{
	return !capturer || capture_mode != cudaStreamCaptureModeGlobal;
}

static size_t
live_bytes(void)
{
	size_t bytes = 0;
	for (int i = 0; i < SLOTS; i++)
		bytes += slots[i].block ? slots[i].size_bytes : 0;
	return bytes;
}

/* The driver's own pool can strand this much, with our pool or without it. */
static size_t
stranded_bytes(void)
{
	cudaMemPool_t pool;
	uint64_t reserved_bytes;
	uint64_t used_bytes;
	OK(cudaDeviceGetDefaultMemPool(&pool, 0));
	OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent,
				   &reserved_bytes));
	OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent,
				   &used_bytes));
	return sub_saturating(reserved_bytes, used_bytes);
}

/* A free may keep a neighbour of its own size pending with it. */
static size_t
pending_bytes(void)
{
	size_t bytes = 0;
	for (int i = 0; i < step; i++)
		bytes += frees[i].behind ? 2 * frees[i].size_bytes : 0;
	return bytes;
}

/*
 * The job lives within its room. If the request fits there only once pending
 * frees have finished, a cap of the pool's leaves it no choice but to wait.
 * That is allowed, and counted. Without a cap, no such request is made.
 */
static bool
fits(size_t size_bytes, bool *needs_pending_frees)
{
	size_t bytes =
		live_bytes() + stranded_bytes() + size_bytes + SLACK_BYTES;
	*needs_pending_frees = bytes + pending_bytes() > given.room_bytes;
	return bytes <= given.room_bytes &&
	       (given.is_capped || !*needs_pending_frees);
}

static void
allocate(struct slot *slot)
{
	/* Few sizes, since only a size that comes back is cached. */
	static const size_t sizes[] = {3000,     600 * KIB, 4 * MIB,
				       10 * MIB, 16 * MIB,  LARGEST_BYTES};
	slot->size_bytes = sizes[below(sizeof(sizes) / sizeof(*sizes))];
	slot->is_ordered = below(2) || !allows_unsafe_calls();
	slot->stream = (int)below(STREAMS);
	slot->unready = slot->is_ordered ? stalled & 1U << slot->stream : 0;
	struct call call = {slot->is_ordered ? "cudaMallocAsync" : "cudaMalloc",
			    make_malloc, .slot = slot};
	if (!fits(slot->size_bytes, &call.needs_pending_frees))
		return;
	run(call);
	/* Its stream may wait for others instead, which the model leaves out.
	 */
	if (call.needs_pending_frees && slot->is_ordered)
		OK(cudaStreamSynchronize(streams[slot->stream]));
}

static void
release(struct slot *slot)
{
	bool is_plain = below(3) < (slot->is_ordered ? 1U : 2U) &&
			!slot->unready && allows_unsafe_calls();
	struct call call = {"cudaFreeAsync", make_free_async,
			    .stream = slot->stream, .block = slot->block};
	unsigned behind = stalled & 1U << slot->stream;
	if (is_plain) {
		/* cuda.h promises no wait for a stream-ordered block. */
		call.name = slot->is_ordered ? "cudaFree of an ordered block"
					     : "cudaFree";
		call.make = make_free;
		call.asked = slot->is_ordered ? 0 : stalled;
		behind = stalled;
	}
	/* Deferred frees merge, and then wait for the later one's work. */
	for (int i = 0; is_plain && i < step; i++)
		if (frees[i].is_plain && frees[i].behind)
			frees[i].behind |= behind;
	frees[step].is_plain = is_plain;
	frees[step].size_bytes = slot->size_bytes;
	frees[step].behind = behind | (capturer ? CAPTURE : 0);
	slot->block = NULL;
	run(call);
}

static void
wait_for_stream(int stream)
{
	run((struct call){"cudaStreamSynchronize", make_stream_wait,
			  stalled & 1U << stream, .stream = stream});
}

static void
change_stalls(unsigned now_stalled)
{
	unsigned finished = stalled & ~now_stalled;
	stalled = now_stalled;
	set_paces(stalled);
	for (int i = 0; i < STREAMS; i++)
		if (finished & 1U << i)
			OK(cudaStreamSynchronize(streams[i]));
	for (int i = 0; i < SLOTS; i++)
		slots[i].unready &= stalled;
	note_finished(finished, step);
}

static void
begin_or_end_capture(int stream)
{
	if (capturer) {
		/* Only now can the frees made during it be fenced. */
		for (int i = 0; i < step; i++)
			if (frees[i].behind & CAPTURE)
				frees[i].behind |= stalled;
		run_on(capturer, (struct call){"cudaStreamEndCapture",
					       make_graph, .stream = stream});
		capturer = NULL;
		note_finished(CAPTURE, step);
		return;
	}
	capture_mode = (enum cudaStreamCaptureMode)below(3);
	capturer = idle_worker();
	run_on(capturer, (struct call){"cudaStreamBeginCapture", make_capture,
				       .mode = capture_mode});
}

static void
take_rare_step(int stream)
{
	bool needs_pending_frees;
	uint64_t choice = below(16);
	if (choice < 2 && allows_unsafe_calls())
		wait_for_stream(stream);
	else if (choice == 2 && !capturer)
		run((struct call){"cudaDeviceSynchronize", make_device_wait,
				  .asked = stalled});
	else if (choice == 3)
		run((struct call){"cudaMemGetInfo", .make = make_memory_query});
	else if (choice == 4)
		run((struct call){"cudaMemPoolTrimTo", .make = make_trim});
	else if (choice == 5 && fits(KIB, &needs_pending_frees) &&
		 !needs_pending_frees)
		run((struct call){"a short-lived stream",
				  .make = make_short_stream});
	else if (choice == 6 && given.has_pool)
		job_wait_for_ticks(2);
	else if (choice == 7)
		job_rendezvous("neighbour");
	else if (choice == 8 && !capturer)
		begin_or_end_capture(stream);
	else if (choice == 9 && allows_unsafe_calls())
		change_stalls(below(2) ? 0 : 1U << stream);
	else if (choice > 9 && choice < 13 && allows_unsafe_calls())
		change_stalls(stalled ^ 1U << stream);
}

static void
take_step(void)
{
	struct slot *slot = &slots[below(SLOTS)];
	int stream = (int)below(STREAMS);
	if (blocked && below(12) == 0)
		unblock();
	else if (capturer && below(8) == 0)
		begin_or_end_capture(stream);
	else if (below(3) == 0)
		take_rare_step(stream);
	else if (slot->block)
		release(slot);
	else
		allocate(slot);
	renew_work();
}

static void
start(void)
{
	char *rest;
	random_state = given.seed = strtoull(job_argument, &rest, 10);
	CHECK(*rest == ':');
	given.room_bytes = strtoull(rest + 1, &rest, 10) * MIB;
	given.is_capped = strstr(rest, "capped");
	given.blocks_threads = strstr(rest, "blocking");
	given.has_pool = dlsym(RTLD_DEFAULT, "vrampool_get_stats");
	is_main = true;

	enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
	OK(cudaThreadExchangeStreamCaptureMode(&mode));
	ballast = job_malloc(2 * MIB);
	captured = job_stream(SIMGPU_LAZY);
	for (int i = 0; i < STREAMS; i++)
		streams[i] = job_stream(SIMGPU_LAZY);
	for (struct worker *worker = workers; worker < workers + WORKERS;
	     worker++) {
		OK(sem_init(&worker->go, 0, 0));
		OK(sem_init(&worker->done, 0, 0));
		OK(pthread_create(&worker->thread, NULL, work, worker));
		OK(sem_wait(&worker->done));
	}
	job_rendezvous("started");
	simgpu_watch(watch);
}

static void
finish(void)
{
	if (blocked)
		unblock();
	if (capturer)
		begin_or_end_capture(0);
	change_stalls(0);
	for (struct worker *worker = workers; worker < workers + WORKERS;
	     worker++) {
		worker->call.make = NULL;
		sem_post(&worker->go);
		OK(pthread_join(worker->thread, NULL));
	}
}

/*
 * The argument is SEED:ROOM_MIB, which ":capped" and ":blocking" may follow. At
 * each line that the job prints, the test may have a neighbour act.
 */
JOB(random_waits)
{
	start();
	for (; step < STEPS; step++)
		take_step();
	finish();
	EQUAL(fault_count, 0);
	printf("{\"asked\": %u, \"needed_pending_frees\": %u}\n", asked_count,
	       short_count);
}

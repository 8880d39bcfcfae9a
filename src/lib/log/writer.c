#include "log/writer.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/futex.h"
#include "base/units.h"
#include "common/thread.h"

/* Once one write has taken this long, callers no longer wait for the disk. */
#define FLUSH_WRITE_MS 100
#define EXIT_WRITE_MS 1000

/* On a busy host, the thread may have to wait for a processor. */
#define WAIT_LIMIT_MS 3000

/* If it has yet to start by then, the caller writes. */
#define START_MS 100

/* At exit, a reader or disk that is slow but alive gets this long. */
#define FINISH_MS 1000

#define POLL_MS 20
#define RETRY_MS 250

struct queued {
	struct queued *next;
	size_t size_bytes;
	struct record record;
	char text[];
};

/* These waits are for the kernel, so a test's clock does not apply. */
static uint64_t
now_ms(void)
{
	return clock_read_us(CLOCK_MONOTONIC) / 1000;
}

static bool
has_lasted(uint64_t since_ms, uint64_t duration_ms)
{
	return since_ms && now_ms() - since_ms >= duration_ms;
}

static void
announce(atomic_uint *word)
{
	++*word;
	futex_wake(word, INT_MAX);
}

void
writer_add(struct writer *writer, const char *text, size_t length,
	   uint64_t count, bool is_last)
{
	int saved_errno = errno;
	size_t size_bytes = round_up(sizeof(struct queued) + length, 4 * KIB);
	size_t before = atomic_fetch_add(&writer->queued_bytes, size_bytes);
	bool fits = before + size_bytes <= writer->limit_bytes;
	struct queued *queued =
		text && (fits || is_last)
			? mmap(NULL, size_bytes, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
			: MAP_FAILED;
	errno = saved_errno;
	if (queued == MAP_FAILED) {
		writer->queued_bytes -= size_bytes;
		writer->dropped_count += count;
		return;
	}

	queued->size_bytes = size_bytes;
	queued->record = (struct record){
		.text = memcpy(queued->text, text, length),
		.length = length,
		.count = count,
		.lost_before = atomic_exchange(&writer->dropped_count, 0),
	};
	writer->added_count++;
	queued->next = writer->added;
	while (!atomic_compare_exchange_weak(&writer->added, &queued->next,
					     queued))
		continue;
}

static struct queued *
oldest(struct writer *writer)
{
	struct queued *added =
		writer->taken ? NULL : atomic_exchange(&writer->added, NULL);
	while (added) {
		struct queued *older = added->next;
		added->next = writer->taken;
		writer->taken = added;
		added = older;
	}
	return writer->taken;
}

static void
remove_oldest(struct writer *writer)
{
	struct queued *queued = writer->taken;
	writer->taken = queued->next;
	writer->queued_bytes -= queued->size_bytes;
	munmap(queued, queued->size_bytes);
	writer->done_count++;
}

/* Gives 0 if the record is done with, even by being lost. */
static int
write_record(struct writer *writer, struct record *record)
{
	struct delivery *delivery = &writer->delivery;
	uint64_t finishing_ms = writer->finishing_since_ms;
	bool is_late = has_lasted(finishing_ms, FINISH_MS);
	size_t before = record->file_bytes + record->stderr_bytes;
	/* A trace has just one gap at its end, which one note can count. */
	if (finishing_ms && delivery->header &&
	    (is_late || delivery->given_up_count > 0)) {
		delivery_give_up(delivery, record, EAGAIN);
		return 0;
	}
	int error = delivery_write(delivery, record);
	if (!error || record->file_bytes + record->stderr_bytes != before)
		writer->blocked_since_ms = 0;
	if (error && !writer->blocked_since_ms)
		writer->blocked_since_ms = now_ms();

	bool gives_up = error && finishing_ms &&
			(error != EAGAIN || is_late ||
			 has_lasted(writer->blocked_since_ms, OUTPUT_STALL_MS));
	writer->has_lost_last =
		gives_up && !delivery_give_up(delivery, record, error);
	return gives_up ? 0 : error;
}

/* Gives 0 once the queue is empty, and otherwise what holds it up. */
static int
write_queue(struct writer *writer)
{
	int error = 0;
	/* This is read first, since the last record is added before it. */
	bool is_finishing = writer->finishing_since_ms;
	while (!error && oldest(writer)) {
		writer->writing_since_ms = now_ms();
		error = write_record(writer, &writer->taken->record);
		if (!error)
			remove_oldest(writer);
		writer->writing_since_ms = 0;
		announce(&writer->progress_count);
	}
	if (!error && is_finishing) {
		writer->writing_since_ms = now_ms();
		delivery_finish(&writer->delivery,
				atomic_exchange(&writer->dropped_count, 0));
		writer->writing_since_ms = 0;
		writer->blocked_since_ms = 0;
		writer->finishing_since_ms = 0;
		announce(&writer->progress_count);
	}
	return error;
}

void
writer_run(struct writer *writer)
{
	while (atomic_exchange(&writer->is_claimed, true))
		futex_wait(&writer->wake_count, writer->wake_count, POLL_MS);
	for (;;) {
		unsigned seen = writer->wake_count;
		int error = write_queue(writer);
		if (error == EAGAIN)
			delivery_wait(&writer->delivery, 2 * POLL_MS);
		else
			futex_wait(&writer->wake_count, seen,
				   error ? RETRY_MS : UINT64_MAX);
	}
}

static void
write_without_thread(struct writer *writer)
{
	if (getpid() != writer->pid ||
	    atomic_exchange(&writer->is_claimed, true))
		return;
	int state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	write_queue(writer);
	pthread_setcancelstate(state, NULL);
	writer->is_claimed = false;
}

void
writer_wake(struct writer *writer)
{
	int saved_errno = errno;
	if (writer->has_thread)
		announce(&writer->wake_count);
	else
		write_without_thread(writer);
	errno = saved_errno;
}

static bool
is_flushed(const struct writer *writer, uint64_t added_count)
{
	return writer->done_count >= added_count || writer->blocked_since_ms;
}

static bool
is_finished(const struct writer *writer, uint64_t added_count)
{
	(void)added_count;
	return !writer->finishing_since_ms;
}

static bool
wait_until(struct writer *writer,
	   bool (*is_met)(const struct writer *writer, uint64_t added_count),
	   uint64_t write_limit_ms)
{
	int saved_errno = errno;
	uint64_t added_count = writer->added_count;
	uint64_t began_ms = now_ms();
	writer_wake(writer);
	/* A child of fork() has the queue, but not the thread. */
	for (unsigned seen = writer->progress_count;
	     !is_met(writer, added_count) && getpid() == writer->pid &&
	     !has_lasted(writer->writing_since_ms, write_limit_ms) &&
	     !has_lasted(began_ms, WAIT_LIMIT_MS);
	     seen = writer->progress_count) {
		futex_wait(&writer->progress_count, seen, POLL_MS);
		if (!writer->has_thread || has_lasted(began_ms, START_MS))
			write_without_thread(writer);
	}
	errno = saved_errno;
	return is_met(writer, added_count);
}

void
writer_flush(struct writer *writer)
{
	wait_until(writer, is_flushed, FLUSH_WRITE_MS);
}

bool
writer_is_stuck(const struct writer *writer)
{
	return has_lasted(writer->writing_since_ms, EXIT_WRITE_MS);
}

enum writer_end
writer_finish(struct writer *writer)
{
	writer->finishing_since_ms = now_ms();
	if (!wait_until(writer, is_finished, EXIT_WRITE_MS))
		return WRITER_STUCK;
	return writer->has_lost_last ? WRITER_LOST : WRITER_DONE;
}

void
writer_start(struct writer *writer, void *(*run)(void *unused))
{
	writer->pid = getpid();
	writer->has_thread = thread_spawn(run) == 0;
	if (!*writer->delivery.file.path)
		return;
	/* An empty record makes the file, or warns that it cannot. */
	writer_add(writer, "", 0, 0, false);
	wait_until(writer, is_flushed, EXIT_WRITE_MS);
}

#include "common/background_lock.h"

#include "base/clock.h"
#include "base/lock.h"

#define EXIT_WAIT_MS 2000
#define PAUSE_SLOT_COUNT 64

atomic_uint background_interruptions;

static struct mutex background_lock = MUTEX(LOCK_BACKGROUND);
/* Apart, since a thread may end a context while it holds the loader's lock. */
static struct mutex loading_lock = MUTEX(LOCK_TABLE);
static atomic_bool is_exiting;
/* A context's end may wait for the GPU, so it is counted, and holds no lock. */
static atomic_uint pause_count;
static atomic_uint device_pause_counts[PAUSE_SLOT_COUNT];

static _Thread_local bool is_mine __attribute__((tls_model("initial-exec")));

static _Thread_local unsigned own_pause_count
	__attribute__((tls_model("initial-exec")));

static atomic_uint *
pause_count_of(int device)
{
	return &device_pause_counts[(unsigned)device % PAUSE_SLOT_COUNT];
}

static bool
begin_after(const atomic_uint *pauses, bool (*is_needless)(void))
{
	for (struct backoff backoff = {.limit_ms = UINT64_MAX};;
	     backoff_sleep(&backoff)) {
		mutex_lock(&background_lock);
		bool is_refused = !is_needless && is_exiting;
		is_mine = !is_refused && *pauses == 0;
		if (is_mine)
			return true;
		mutex_unlock(&background_lock);
		if (is_refused || (is_needless && is_needless()))
			return false;
	}
}

bool
background_begin(void)
{
	return begin_after(&pause_count, NULL);
}

bool
background_begin_unless(bool (*is_needless)(void))
{
	return begin_after(&pause_count, is_needless);
}

bool
background_begin_on(int device)
{
	return begin_after(pause_count_of(device), NULL);
}

void
background_end(void)
{
	is_mine = false;
	mutex_unlock(&background_lock);
}

bool
background_is_mine(void)
{
	return is_mine;
}

void
background_pause(int device)
{
	background_interruptions++;
	own_pause_count++;
	pause_count++;
	++*pause_count_of(device);
	mutex_lock(&background_lock);
	mutex_unlock(&background_lock);
}

void
background_resume(int device)
{
	--*pause_count_of(device);
	pause_count--;
	own_pause_count--;
	background_interruptions--;
}

bool
background_is_paused_by_me(void)
{
	return own_pause_count > 0;
}

void
background_load_libraries(void (*load)(void))
{
	mutex_lock(&loading_lock);
	if (!is_exiting)
		load();
	mutex_unlock(&loading_lock);
}

bool
background_is_stopped(void)
{
	return is_exiting;
}

void
background_stop(bool waits)
{
	if (!atomic_exchange(&is_exiting, true))
		background_interruptions++;
	if (waits && mutex_lock_within(&background_lock, EXIT_WAIT_MS))
		mutex_unlock(&background_lock);
	if (waits && mutex_lock_within(&loading_lock, EXIT_WAIT_MS))
		mutex_unlock(&loading_lock);
}

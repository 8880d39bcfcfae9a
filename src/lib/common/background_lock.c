#include "common/background_lock.h"

#include "base/lock.h"

#define EXIT_WAIT_MS 2000

atomic_uint background_interruptions;

static struct mutex background_lock = MUTEX(LOCK_BACKGROUND);
/* Apart, since a thread may end a context while it holds the loader's lock. */
static struct mutex loading_lock = MUTEX(LOCK_TABLE);
static atomic_bool is_exiting;

bool
background_begin(void)
{
	mutex_lock(&background_lock);
	if (!is_exiting)
		return true;
	mutex_unlock(&background_lock);
	return false;
}

void
background_end(void)
{
	mutex_unlock(&background_lock);
}

void
background_pause(void)
{
	background_interruptions++;
	mutex_lock(&background_lock);
}

void
background_resume(void)
{
	mutex_unlock(&background_lock);
	background_interruptions--;
}

void
background_load_libraries(void (*load)(void))
{
	mutex_lock(&loading_lock);
	if (!is_exiting)
		load();
	mutex_unlock(&loading_lock);
}

void
background_stop(bool waits)
{
	is_exiting = true;
	background_interruptions++;
	if (waits && mutex_lock_within(&background_lock, EXIT_WAIT_MS))
		mutex_unlock(&background_lock);
	if (waits && mutex_lock_within(&loading_lock, EXIT_WAIT_MS))
		mutex_unlock(&loading_lock);
}

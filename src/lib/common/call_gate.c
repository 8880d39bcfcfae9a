#include "common/call_gate.h"

#include <pthread.h>

#include "common/config.h"

#define SLOT_COUNT 1024

#if defined(__SANITIZE_THREAD__)
#define HAS_TSAN 1
#elif defined(__has_feature)
#define HAS_TSAN __has_feature(thread_sanitizer)
#else
#define HAS_TSAN 0
#endif

#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* Some processors fetch cache lines in pairs. */
struct slot {
	_Alignas(128) _Atomic uint64_t word; /* See CALL_GATE_LEFT. */
	atomic_bool is_taken;
};

_Atomic enum call_gate_mode call_gate_mode;
_Alignas(128) atomic_bool call_gate_closed;
THREAD_LOCAL _Atomic uint64_t *call_gate_word;

static struct slot slots[SLOT_COUNT];
static atomic_uint used_count; /* No later slot has ever been taken. */

/* For the threads that can get none of their own. It holds their sum. */
static struct slot common_slot;

static THREAD_LOCAL struct slot *own_slot; /* NULL before the first call. */
static THREAD_LOCAL uint32_t common_depth;

static pthread_key_t exit_key;
static bool has_exit_key;

enum call_gate_mode
call_gate_decide(void)
{
	enum call_gate_mode undecided = CALL_GATE_UNDECIDED;
	bool is_on = config_moves_live_pages() && !config_is_disabled();
	atomic_compare_exchange_strong(&call_gate_mode, &undecided,
				       is_on ? CALL_GATE_ON : CALL_GATE_OFF);
	return call_gate_mode;
}

void
call_gate_check_settings(void)
{
	if (options_move_live_pages(&settings) && !call_gate_is_on())
		config_refuse(
			"%s was set after the job had begun to look up CUDA's functions; it must be set when the process starts",
			settings.sleep_mode ? "POOL_SLEEP" : "POOL_SPILL");
}

static uint32_t
depth_in(const struct slot *slot)
{
	return (uint32_t)(slot->word % CALL_GATE_LEFT);
}

static void
vacate(struct slot *slot)
{
	slot->word -= depth_in(slot);
	slot->is_taken = false;
}

/*
 * A thread may be cancelled inside a call. Its later destructors may still make
 * calls, with nobody left to vacate a slot.
 */
static void
end_thread(void *unused)
{
	(void)unused;
	if (own_slot != &common_slot)
		vacate(own_slot);
	common_slot.word -= common_depth;
	common_depth = 0;
	own_slot = &common_slot;
	call_gate_word = NULL;
}

static void
forget_other_threads(void)
{
	for (unsigned i = 0; i < used_count; i++)
		if (&slots[i] != own_slot)
			vacate(&slots[i]);
	common_slot.word -= depth_in(&common_slot) - common_depth;
}

static void
prepare(void)
{
	has_exit_key = pthread_key_create(&exit_key, end_thread) == 0;
	pthread_atfork(NULL, NULL, forget_other_threads);
}

static struct slot *
take_slot(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, prepare);
	if (!has_exit_key || pthread_setspecific(exit_key, &exit_key) != 0)
		return &common_slot;
	for (unsigned i = 0; i < SLOT_COUNT; i++) {
		if (slots[i].is_taken ||
		    atomic_exchange(&slots[i].is_taken, true))
			continue;
		for (unsigned count = used_count; count <= i;)
			atomic_compare_exchange_weak(&used_count, &count,
						     i + 1);
		return &slots[i];
	}
	return &common_slot;
}

__attribute__((cold, noinline)) static void
begin_thread(void)
{
	own_slot = take_slot();
	/* TSan cannot see what assembly does. */
	if (own_slot != &common_slot && !HAS_TSAN)
		call_gate_word = &own_slot->word;
}

/* Gives the thread's depth before. */
static inline uint32_t
step_in(void)
{
	if (!own_slot)
		begin_thread();
	uint64_t word = own_slot->word++;
	return own_slot == &common_slot ? common_depth++
					: (uint32_t)(word % CALL_GATE_LEFT);
}

static inline void
step_out(uint64_t activity)
{
	if (own_slot == &common_slot) {
		common_depth--;
		common_slot.word += activity - 1;
		return;
	}
	uint64_t word =
		atomic_load_explicit(&own_slot->word, memory_order_relaxed);
	atomic_store_explicit(&own_slot->word, word + activity - 1,
			      memory_order_release);
}

void
call_gate_enter_anyway(void)
{
	step_in();
}

bool
call_gate_try_enter(void)
{
	if (step_in() > 0 || !call_gate_closed)
		return true;
	step_out(0);
	return false;
}

void
call_gate_leave(void)
{
	step_out(CALL_GATE_LEFT);
}

unsigned
call_gate_leave_fully(void)
{
	if (!own_slot)
		return 0;
	unsigned count =
		own_slot == &common_slot ? common_depth : depth_in(own_slot);
	for (unsigned i = 0; i < count; i++)
		call_gate_leave();
	return count;
}

void
call_gate_close(void)
{
	call_gate_closed = true;
}

void
call_gate_open(void)
{
	call_gate_closed = false;
}

bool
call_gate_is_closed(void)
{
	return call_gate_closed;
}

bool
call_gate_is_empty(void)
{
	for (unsigned i = 0; i < used_count; i++)
		if (&slots[i] != own_slot && depth_in(&slots[i]) > 0)
			return false;
	return depth_in(&common_slot) == common_depth;
}

uint64_t
call_gate_activity(void)
{
	uint64_t count = common_slot.word / CALL_GATE_LEFT;
	for (unsigned i = 0; i < used_count; i++)
		count += slots[i].word / CALL_GATE_LEFT;
	return count;
}

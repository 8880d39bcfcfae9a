#include "frameworks/sampler.h"

#include <string.h>

#include "base/clock.h"
#include "base/units.h"
#include "driver/capture.h"
#include "driver/fence.h"
#include "frameworks/adapter.h"

/* Surveys hold the GIL, so they get one part in this many of the time. */
#define SURVEY_RATION 500

#define IDLE_LIMIT_US 300

static const struct adapter *const adapters[FRAMEWORK_COUNT] = {
	[FRAMEWORK_PYTORCH] = &pytorch_adapter,
	[FRAMEWORK_TENSORFLOW] = &tensorflow_adapter,
	[FRAMEWORK_JAX] = &jax_adapter,
	[FRAMEWORK_CUPY] = &cupy_adapter,
	[FRAMEWORK_PADDLE] = &paddle_adapter,
};

static const struct framework_moment unseen = {UNSEEN, UNSEEN, UNSEEN, UNSEEN};

void
bridge_init(struct bridge *bridge, int device)
{
	*bridge = (struct bridge){.device = device,
				  .quiet_since_ms = clock_now_ms()};
	pthread_mutex_init(&bridge->lock, NULL);
	for (int i = 0; i < FRAMEWORK_COUNT; i++)
		bridge->figures[i] = (struct framework_figures){
			.now = unseen,
			.at_peak = unseen,
			.peak_live_bytes = UNSEEN,
			.peak_held_bytes = UNSEEN,
			.peak_stranded_bytes = UNSEEN,
		};
}

enum framework
bridge_framework_of(const char *library)
{
	for (enum framework i = 0; i < FRAMEWORK_COUNT; i++)
		for (const char *const *name = adapters[i]->libraries; *name;
		     name++)
			if (strncmp(library, *name, strlen(*name)) == 0)
				return i;
	return FRAMEWORK_NONE;
}

void
bridge_recall(struct bridge *bridge, const struct share *taken,
	      struct framework_figures *figures)
{
	bool is_locked = clock_lock_within(&bridge->lock, 500);
	memcpy(figures, bridge->figures, sizeof(bridge->figures));
	if (is_locked)
		pthread_mutex_unlock(&bridge->lock);

	for (int i = 0; i < FRAMEWORK_COUNT; i++) {
		if (taken[i].allocations > 0)
			figures[i].name = adapters[i]->name;
		if (figures[i].now.held_bytes == UNSEEN) {
			figures[i].now.held_bytes = taken[i].live_bytes;
			figures[i].peak_held_bytes = taken[i].peak_live_bytes;
		}
	}
}

uint64_t
bridge_quiet_ms(struct bridge *bridge)
{
	pthread_mutex_lock(&bridge->lock);
	uint64_t quiet_ms = clock_now_ms() - bridge->quiet_since_ms;
	pthread_mutex_unlock(&bridge->lock);
	return quiet_ms;
}

bool
bridge_can_empty(struct bridge *bridge, enum framework framework)
{
	pthread_mutex_lock(&bridge->lock);
	bool is_uncached = bridge->figures[framework].is_uncached;
	pthread_mutex_unlock(&bridge->lock);
	/* A graph's replays use memory without any sign of traffic. */
	return adapters[framework]->empty_cache && !is_uncached &&
	       !capture_has_happened();
}

/* The frameworks work in a device's primary context, and none selects it. */
struct stay {
	struct visit visit;
	CUcontext context;
	int device;
};

static bool
stay_begin(struct stay *stay, int device)
{
	unsigned flags;
	int is_active = 0;
	stay->device = device;
	if (!driver_is_loaded() ||
	    driver.primary_state(device, &flags, &is_active) != CUDA_SUCCESS ||
	    !is_active ||
	    driver.primary_retain(&stay->context, device) != CUDA_SUCCESS)
		return false;
	if (visit_begin(&stay->visit, stay->context) == CUDA_SUCCESS)
		return true;
	driver.primary_release(device);
	return false;
}

static void
stay_end(struct stay *stay)
{
	visit_end(&stay->visit);
	driver.primary_release(stay->device);
}

/* The job may reset a framework's peaks, so ours only rise. */
static void
raise_peak(uint64_t *peak, uint64_t shown_peak, uint64_t now)
{
	uint64_t value = shown_peak != UNSEEN ? shown_peak : now;
	if (value != UNSEEN && (*peak == UNSEEN || value > *peak))
		*peak = value;
}

/* The moment with most held and, of those, most live. */
static bool
is_higher(const struct framework_moment *now,
	  const struct framework_moment *peak)
{
	if (peak->live_bytes == UNSEEN)
		return true;
	return now->held_bytes != peak->held_bytes
		       ? now->held_bytes > peak->held_bytes
		       : now->live_bytes > peak->live_bytes;
}

static void
keep(struct bridge *bridge, enum framework framework,
     const struct reading *reading, bool is_whole)
{
	pthread_mutex_lock(&bridge->lock);
	struct framework_figures *figures = &bridge->figures[framework];
	const struct framework_moment *now = &reading->now;
	figures->name = adapters[framework]->name;
	figures->allocator = reading->allocator;
	figures->is_uncached = reading->is_uncached;
	if (bridge->traffic[framework] != reading->traffic)
		bridge->quiet_since_ms = clock_now_ms();
	/* While nothing moves, the last survey still holds. */
	if (is_whole || bridge->traffic[framework] != reading->traffic ||
	    now->held_bytes != figures->now.held_bytes)
		figures->now = *now;
	bridge->traffic[framework] = reading->traffic;

	if (is_whole && is_higher(now, &figures->at_peak))
		figures->at_peak = *now;
	raise_peak(&figures->peak_live_bytes, reading->peak_live_bytes,
		   now->live_bytes);
	raise_peak(&figures->peak_held_bytes, reading->peak_held_bytes,
		   now->held_bytes);
	raise_peak(&figures->peak_stranded_bytes, reading->peak_stranded_bytes,
		   now->stranded_bytes);
	pthread_mutex_unlock(&bridge->lock);
}

/* A survey is worth its time at a new peak, and once the job has gone quiet. */
static bool
wants_survey(struct bridge *bridge, enum framework framework,
	     const struct reading *reading)
{
	pthread_mutex_lock(&bridge->lock);
	const struct framework_figures *figures = &bridge->figures[framework];
	bool is_wanted = clock_now_us() >= bridge->next_survey_us &&
			 (is_higher(&reading->now, &figures->at_peak) ||
			  (bridge->traffic[framework] == reading->traffic &&
			   figures->now.largest_free_bytes == UNSEEN));
	pthread_mutex_unlock(&bridge->lock);
	return is_wanted;
}

static void
survey(struct bridge *bridge, enum framework framework, struct reading *reading)
{
	uint64_t began_us = clock_now_us();
	adapters[framework]->survey(bridge->device, reading);
	uint64_t now_us = clock_now_us();
	pthread_mutex_lock(&bridge->lock);
	bridge->next_survey_us = now_us + (now_us - began_us) * SURVEY_RATION;
	pthread_mutex_unlock(&bridge->lock);
}

bool
bridge_could_deadlock(enum framework framework)
{
	return adapters[framework]->could_deadlock &&
	       adapters[framework]->could_deadlock();
}

static bool
read_in_context(struct bridge *bridge, enum framework framework,
		bool is_thorough, struct reading *reading)
{
	const struct adapter *adapter = adapters[framework];
	*reading = (struct reading){.now = unseen,
				    .peak_live_bytes = UNSEEN,
				    .peak_held_bytes = UNSEEN,
				    .peak_stranded_bytes = UNSEEN};
	if (!is_thorough && bridge_could_deadlock(framework)) {
		pthread_mutex_lock(&bridge->lock);
		bridge->figures[framework].now = unseen;
		pthread_mutex_unlock(&bridge->lock);
		return false;
	}
	/* A collection would run the job's finalizers on our thread. */
	bool was_collecting = adapter->keeps_gil && python.PyGC_Disable &&
			      python.PyGC_Disable();
	bool is_read = adapter->read(bridge->device, reading);
	bool is_whole = !adapter->survey || reading->is_uncached;
	if (is_read && !is_whole &&
	    (is_thorough || wants_survey(bridge, framework, reading))) {
		survey(bridge, framework, reading);
		is_whole = true;
	}
	if (was_collecting)
		python.PyGC_Enable();
	if (is_read)
		keep(bridge, framework, reading, is_whole);
	return is_read;
}

uint64_t
bridge_read(struct bridge *bridge, enum framework framework, bool is_thorough)
{
	struct stay stay;
	struct reading reading;
	if (!stay_begin(&stay, bridge->device))
		return 0;
	bool is_read =
		read_in_context(bridge, framework, is_thorough, &reading);
	stay_end(&stay);

	uint64_t free_bytes = framework_free_bytes(&reading.now);
	if (!is_read || free_bytes == UNSEEN ||
	    !bridge_can_empty(bridge, framework))
		return 0;
	return reading.now.stranded_bytes == UNSEEN
		       ? free_bytes
		       : sub_saturating(free_bytes, reading.now.stranded_bytes);
}

uint64_t
bridge_empty(struct bridge *bridge, enum framework framework)
{
	struct stay stay;
	if (!stay_begin(&stay, bridge->device))
		return 0;
	struct reading before;
	struct reading after;
	uint64_t bytes = 0;
	if (read_in_context(bridge, framework, false, &before) &&
	    bridge_can_empty(bridge, framework)) {
		adapters[framework]->empty_cache();
		if (read_in_context(bridge, framework, false, &after))
			bytes = sub_saturating(before.now.held_bytes,
					       after.now.held_bytes);
	}
	stay_end(&stay);

	pthread_mutex_lock(&bridge->lock);
	bridge->figures[framework].reclaims += bytes > 0;
	bridge->figures[framework].reclaimed_bytes += bytes;
	pthread_mutex_unlock(&bridge->lock);
	return bytes;
}

bool
bridge_device_is_idle(struct bridge *bridge)
{
	/* An older driver cannot say, and then quiet has to be enough. */
	if (!fence_covers_contexts())
		return true;
	struct stay stay;
	if (!capture_exclude())
		return false;
	bool is_idle = true;
	if (stay_begin(&stay, bridge->device)) {
		is_idle = fence_poll_context(stay.context, IDLE_LIMIT_US);
		stay_end(&stay);
	}
	capture_allow();
	return is_idle;
}

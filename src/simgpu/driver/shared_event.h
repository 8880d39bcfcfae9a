/*
 * shared_event.h: the part of an interprocess event that all processes see. It
 * counts the records that were queued, and those that have run.
 */
#pragma once

#include "stream.h"

/* Its memory stays mapped for the life of the process. */
struct shared_event;

/* Reached once `count` records have run. Without an event, it always is. */
struct shared_point {
	struct shared_event *event;
	uint64_t count;
};

CUresult shared_event_new(struct shared_event **made);
void shared_event_release(struct shared_event *event);

void shared_event_export(const struct shared_event *event,
			 CUipcEventHandle *handle);
CUresult shared_event_open(const CUipcEventHandle *handle,
			   struct shared_event **opened);

void shared_event_record(struct shared_event *event, struct stream *stream);

/* Makes a stream wait for the latest record. */
void shared_event_order(struct shared_event *event, struct stream *stream);

/* The event may be NULL. */
struct shared_point shared_event_latest(struct shared_event *event);

/* True if it is reached. A wait drops the lock until it is. */
bool shared_point_run(struct shared_point point, enum run_mode mode);

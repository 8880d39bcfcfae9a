/* trace_notes.h: the lines by which a trace says that it is not whole. */
#pragma once

#define TRACE_NOTE_PREFIX "# vrampool: "

/* This one is above the header. */
#define TRACE_NOTE_CONTINUED "the earlier events are in another file"

/* This one follows their number. */
#define TRACE_NOTE_LOST " events were lost here"

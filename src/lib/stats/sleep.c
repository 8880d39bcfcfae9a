#include "stats/sleep.h"

const char *const sleep_trigger_names[SLEEP_TRIGGER_COUNT] = {
	"command", "timeout", "neighbour", "pressure", "priority"};

const char *const stay_reason_names[STAY_REASON_COUNT] = {
	"shared", "own_mapping", "array",  "managed",
	"graph",  "native",      "unmoved"};

struct sleep_totals sleep_totals;

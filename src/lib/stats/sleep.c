#include "stats/sleep.h"

struct sleep_totals sleep_totals;

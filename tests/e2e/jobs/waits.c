/* Jobs whose calls must not wait for stalled work. */
#include "job.h"

/* Jobs whose log, trace or standard error is disturbed. */
#include "job.h"

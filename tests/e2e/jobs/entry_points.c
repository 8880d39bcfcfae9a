/* Jobs that use the less common driver calls. */
#include "job.h"

/* Jobs whose requests fit, and must not be refused. */
#include "job.h"

/* Jobs that run long enough for leftovers to pile up. */
#include "job.h"

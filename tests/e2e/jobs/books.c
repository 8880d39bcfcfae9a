/* Jobs that check what is charged and reported. */
#include "job.h"

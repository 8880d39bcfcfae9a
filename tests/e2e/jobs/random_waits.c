/* A seeded random job that records where its calls wait. */
#include "job.h"

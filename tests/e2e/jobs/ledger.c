/* Jobs whose ledger or context size is disturbed. */
#include "job.h"

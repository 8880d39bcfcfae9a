/* suite.h: runs every check in workers. This process never starts CUDA. */
#pragma once

#include "cli/doctor/checks.h"
#include "cli/util/cli.h"

#define WORKER_FLAG "--internal-worker"

/* Fills one outcome for each check, whatever becomes of the workers. */
enum cli_status suite_run(int ordinal, struct outcome *outcomes);

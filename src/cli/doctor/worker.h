/*
 * worker.h: the process that makes checks, so that a crash, a hang or a broken
 * context costs one of them and not the report.
 */
#pragma once

#include "cli/util/cli.h"

/* Makes checks from `first` on, and writes each outcome to stdout. */
enum cli_status worker_run(int ordinal, size_t first);

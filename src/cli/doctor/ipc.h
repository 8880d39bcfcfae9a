/* ipc.h: the second process of the IPC checks. */
#pragma once

#include "cli/util/cli.h"

#define READER_FLAG "--internal-reader"

/* Opens the blocks that stdin describes. Its status is an enum of ipc.c.
 */
int ipc_read(int ordinal);

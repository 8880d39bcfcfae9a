/* exchange.h: hands a request to a job, and waits for the reply. */
#pragma once

#include "cli/control/target.h"

/*
 * Opens the target, which the caller closes. The limit is on the time until the
 * job takes the request. After that it may take as long as it lives and runs.
 */
void exchange_run(struct target *target, struct control_request *request,
		  uint64_t limit_ms, struct outcome *outcome);

/* outcome.h: how a request to a running job has ended. */
#pragma once

#include <stdbool.h>

#include "base/control.h"
#include "cli/util/cli.h"

struct outcome {
	enum cli_status status;
	char *reason; /* Owned. It follows "because". NULL after success. */
	bool has_reply;
	struct control_reply reply;
};

/* Takes the reason over, and gives false. */
static inline bool
outcome_fail(struct outcome *outcome, enum cli_status status, char *reason)
{
	outcome->status = status;
	outcome->reason = reason;
	return false;
}

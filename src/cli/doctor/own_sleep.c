#include "cli/doctor/own_sleep.h"

#include <unistd.h>

#include "cli/control/exchange.h"

#define REQUEST_LIMIT_MS 10000

char *
own_sleep(uint64_t *duration_ms)
{
	struct target target = {.pid = getpid()};
	struct outcome outcome = {0};
	exchange_run(&target, &(struct control_request){.verb = CONTROL_SLEEP},
		     REQUEST_LIMIT_MS, &outcome);
	target_close(&target);
	*duration_ms = outcome.reply.duration_ms;
	return outcome.reason;
}

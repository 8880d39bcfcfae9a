#include "cli/control/exchange.h"

#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "cli/control/process.h"

#define POLL_US 2000

/* The job may miss a ring, and each one wakes all of its neighbours too. */
#define RING_INTERVAL_MS 50

struct exchange {
	struct target *target;
	uint64_t serial;
	uint64_t limit_ms;
	uint64_t deadline_ms;
	uint64_t turn_end_unix_ms; /* As this command last wrote it. */
	struct outcome *outcome;
};

static volatile sig_atomic_t caught_signal;

static void
catch_signal(int number)
{
	caught_signal = number;
}

/* An interrupted command withdraws its request before it ends. */
static void
handle_signals(void (*handler)(int))
{
	static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
	for (size_t i = 0; i < sizeof(fatal) / sizeof(*fatal); i++)
		if (signal(fatal[i], handler) == SIG_IGN)
			signal(fatal[i], SIG_IGN);
}

static bool
decline(struct exchange *exchange, const char *reason)
{
	return outcome_fail(exchange->outcome, CLI_NOT_OBEYED,
			    cli_format("%s", reason));
}

static bool
renew_turn(struct exchange *exchange)
{
	uint64_t end_unix_ms = control_new_lease();
	if (!atomic_compare_exchange_strong(
		    &exchange->target->file->turn_end_unix_ms,
		    &exchange->turn_end_unix_ms, end_unix_ms))
		return false;
	exchange->turn_end_unix_ms = end_unix_ms;
	return true;
}

/* It waits for long enough that the turn of a killed command would end. */
static bool
take_turn(struct exchange *exchange)
{
	struct backoff backoff = {.limit_ms = CONTROL_LEASE_MS * 5 / 4};
	do {
		exchange->turn_end_unix_ms =
			exchange->target->file->turn_end_unix_ms;
		if (!control_lease_runs(exchange->turn_end_unix_ms) &&
		    renew_turn(exchange))
			return true;
	} while (!caught_signal && backoff_sleep(&backoff));
	return decline(exchange, "another command is waiting for it");
}

static void
end_turn(struct exchange *exchange)
{
	struct state_file *file = exchange->target->file;
	control_withdraw(file, exchange->serial);
	if (!renew_turn(exchange))
		return;
	file->request.end_unix_ms = 0;
	file->turn_end_unix_ms = 0;
}

static bool
has_reply(struct exchange *exchange)
{
	struct outcome *outcome = exchange->outcome;
	outcome->has_reply = control_read_reply(
		exchange->target->file, exchange->serial, &outcome->reply);
	if (outcome->has_reply && *outcome->reply.obstacle)
		decline(exchange, outcome->reply.obstacle);
	return outcome->has_reply;
}

/* Gives false, with a reason, if no reply is to be expected. */
static bool
may_go_on(struct exchange *exchange)
{
	struct state_file *file = exchange->target->file;
	if (!renew_turn(exchange)) {
		exchange->turn_end_unix_ms = 0;
		return decline(
			exchange,
			"another command took this one's turn, so the result is unknown");
	}
	file->request.end_unix_ms = exchange->turn_end_unix_ms;
	if (process_read_status(exchange->target->pid).is_stopped)
		return decline(
			exchange,
			control_withdraw(file, exchange->serial)
				? "it is stopped; continue it first, as with fg or kill -CONT"
				: "it was stopped after it had begun; it will go on when it is continued");
	if (clock_now_ms() < exchange->deadline_ms ||
	    !control_withdraw(file, exchange->serial))
		return true;
	return outcome_fail(
		exchange->outcome, CLI_NOT_OBEYED,
		cli_format(
			"it did not take the request within %s s; it may be frozen, in a debugger, or moving memory",
			units_decimal((double)exchange->limit_ms / 1000, 1)
				.text));
}

/* Returns false if the request must be made again, in the job's new file. */
static bool
await_reply(struct exchange *exchange)
{
	struct target *target = exchange->target;
	for (uint64_t ring_ms = 0; !caught_signal; clock_sleep_us(POLL_US)) {
		/* Once the file is out of use, its reply is there or never. */
		bool is_in_use = target_is_in_use(target);
		if (has_reply(exchange))
			break;
		if (!is_in_use) {
			if (control_withdraw(target->file, exchange->serial))
				return false;
			outcome_fail(exchange->outcome, CLI_UNAVAILABLE,
				     cli_format("it ended meanwhile"));
			break;
		}
		if (!may_go_on(exchange))
			break;
		if (target->file->request.serial && clock_now_ms() >= ring_ms) {
			target_ring(target);
			ring_ms = clock_now_ms() + RING_INTERVAL_MS;
		}
	}
	return true;
}

void
exchange_run(struct target *target, struct control_request *request,
	     uint64_t limit_ms, struct outcome *outcome)
{
	request->serial =
		clock_read_us(CLOCK_REALTIME) << 22 | (uint64_t)getpid();
	struct exchange exchange = {.target = target,
				    .serial = request->serial,
				    .limit_ms = limit_ms,
				    .deadline_ms = clock_now_ms() + limit_ms,
				    .outcome = outcome};
	handle_signals(catch_signal);
	while (target_open(target, outcome) && take_turn(&exchange)) {
		control_post(target->file, request);
		bool has_ended = await_reply(&exchange);
		end_turn(&exchange);
		if (has_ended)
			break;
		target_close(target);
	}
	handle_signals(SIG_DFL);
	if (caught_signal)
		raise(caught_signal);
}

/* top.c: `vrampool top`. */
#include <inttypes.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/parse.h"
#include "cli/commands.h"
#include "cli/logs/state_file.h"
#include "cli/logs/tensor_use.h"
#include "cli/monitor/top_json.h"
#include "cli/util/flags.h"
#include "cli/util/format.h"
#include "cli/util/table.h"

#define LEAST_INTERVAL_MS 50
#define MOST_INTERVAL_MS (3600 * 1000)

/* The second screen, with no cursor and no wrapping; and back. */
#define ENTER_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define LEAVE_SCREEN "\033[?7h\033[?25h\033[?1049l"

static volatile sig_atomic_t caught_signal;

/* Ordinals differ between processes, by CUDA_VISIBLE_DEVICES. */
static int
compare_cards(const struct process_device *a, const struct process_device *b)
{
	int order = strcmp(a->stats.uuid, b->stats.uuid);
	if (order == 0 && !*a->stats.uuid)
		order = (a->stats.device > b->stats.device) -
			(a->stats.device < b->stats.device);
	return order;
}

static int
by_card_then_size(const void *left, const void *right)
{
	const struct process_device *a =
		*(const struct process_device *const *)left;
	const struct process_device *b =
		*(const struct process_device *const *)right;
	int order = compare_cards(a, b);

	if (order != 0)
		return order;
	if (a->stats.now.held_bytes != b->stats.now.held_bytes)
		return a->stats.now.held_bytes > b->stats.now.held_bytes ? -1
									 : 1;
	return strcmp(a->process->state_name, b->process->state_name);
}

static void
add_size(struct table *table, uint64_t bytes, bool is_known)
{
	table_add(table, "%s", is_known ? SIZE(bytes) : "?");
}

/* Without a framework, the job's blocks stand for tensors. */
static void
add_memory(struct table *table, const struct process_device *device)
{
	const struct device_stats *stats = &device->stats;
	struct tensor_use use = tensor_use_of(stats);
	bool is_known = use.is_seen || stats->framework_count == 0;

	add_size(table, use.is_seen ? use.tensor_bytes : stats->now.live_bytes,
		 is_known);
	add_size(table, use.cached_bytes + stats->now.pool_free_bytes,
		 is_known && device->has_details);
	add_size(table, stats->now.held_bytes, true);
	add_size(table, stats->releasable_bytes,
		 is_known && stats->has_activity);
	add_size(table,
		 use.is_seen ? use.peak_tensor_bytes : stats->peak_live_bytes,
		 is_known);
	add_size(table, stats->cap_bytes, true);
}

/* The worst of the pool and the caches, where any of them can be seen. */
static void
add_index(struct table *table, const struct process_device *device)
{
	const struct device_stats *stats = &device->stats;
	double index = stats->now.fragmentation_percent;
	bool is_known = device->has_details;

	for (int i = 0; i < stats->framework_count; i++) {
		const struct framework_stats *each = &stats->frameworks[i];
		is_known &= each->has_index || !each->has_cache;
		if (each->fragmentation_percent > index)
			index = each->fragmentation_percent;
	}
	if (is_known)
		table_add(table, "%.0f%%", index);
	else
		table_add(table, "?");
}

static void
add_user(struct table *table, int64_t user)
{
	const struct passwd *entry = user < 0 ? NULL : getpwuid((uid_t)user);
	if (entry)
		table_add(table, "%s", entry->pw_name);
	else
		table_add(table, "%" PRId64, user);
}

/* Sleep and spill take no column, so other jobs' tables are no wider. */
static void
add_state(struct table *table, const struct process_device *device)
{
	const struct device_stats *stats = &device->stats;
	const struct process *process = device->process;
	const char *name = history_state_name(process);
	bool is_running = process->ending == ENDING_RUNNING;

	if (is_running && process->sleep.state == STATE_WAITING)
		table_add(table, "%s %s", name,
			  DURATION(process->sleep.state_seconds));
	else if (is_running && stats->sleeping_bytes > 0)
		table_add(table, "%s %s", name, SIZE(stats->sleeping_bytes));
	else if (is_running && process->sleep.state == STATE_AWAKE &&
		 stats->spilled_bytes > 0)
		table_add(table, "spilled %s", SIZE(stats->spilled_bytes));
	else
		table_add(table, "%s", name);
}

static void
add_row(struct table *table, const struct process_device *device)
{
	const struct device_stats *stats = &device->stats;
	const struct process *process = device->process;
	bool shows_idle =
		stats->has_activity && process->ending == ENDING_RUNNING;

	table_add(table, "%" PRIu64, process->origin.pid);
	table_add(table, "%s", RANK(process->origin.rank));
	table_add(table, "%" PRIu64, stats->device);
	add_memory(table, device);
	add_index(table, device);
	table_add(table, "%" PRIu64, stats->refusals);
	table_add(table, "%s",
		  !shows_idle               ? "?"
		  : stats->idle_seconds < 1 ? "-"
					    : DURATION(stats->idle_seconds));
	add_user(table, process->user);
	add_state(table, device);
	table_add(table, "%s", process->origin.command);
}

static void
print_card(FILE *out, const struct process_device **devices, size_t count)
{
	static const char *const headings[] = {
		">PID",   ">RANK",  ">GPU",      ">TENSORS",
		">CACHE", ">HELD",  ">CAN FREE", ">PEAK",
		">CAP",   ">INDEX", ">REFUSED",  ">IDLE",
		"USER",   "STATE",  "COMMAND",   NULL};
	struct table table = {.headings = headings};
	const struct device_stats *card = &devices[0]->stats;
	uint64_t held_bytes = 0;
	uint64_t releasable_bytes = 0;
	uint64_t sleeping_bytes = 0;
	uint64_t spilled_bytes = 0;

	for (size_t i = 0; i < count; i++) {
		if (devices[i]->process->ending != ENDING_KILLED) {
			held_bytes += devices[i]->stats.now.held_bytes;
			releasable_bytes += devices[i]->stats.releasable_bytes;
			sleeping_bytes += devices[i]->stats.sleeping_bytes;
			spilled_bytes += devices[i]->stats.spilled_bytes;
		}
		add_row(&table, devices[i]);
	}
	fprintf(out,
		"%s on %s: %s of %s held (%.0f%%), of which %s could be given back",
		*card->uuid ? card->uuid : "A card",
		devices[0]->process->origin.host, SIZE(held_bytes),
		SIZE(card->total_bytes),
		percent_of(held_bytes, card->total_bytes),
		SIZE(releasable_bytes));
	if (sleeping_bytes > 0)
		fprintf(out, "; %s asleep", SIZE(sleeping_bytes));
	if (spilled_bytes > 0)
		fprintf(out, "; %s spilled", SIZE(spilled_bytes));
	fputc('\n', out);
	table_finish(&table, out, "  ");
}

static void
print_cards(FILE *out, const struct process_device **all, size_t count)
{
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && compare_cards(all[first], all[end]) == 0)
			end++;
		fputs(first ? "\n" : "", out);
		print_card(out, all + first, end - first);
	}
	if (count == 0)
		fputs("No process is using GPU memory through vrampool.\n",
		      out);
}

static enum cli_status
print_once(FILE *out, char **folders, const struct state_filter *filter,
	   void (*print)(FILE *out, const struct process_device **all,
			 size_t count))
{
	struct history history = {0};
	enum cli_status status = state_folders_read(&history, folders, filter);
	const struct process_device **all =
		cli_zeroed(history.device_count, sizeof(void *));
	size_t count = 0;

	for (size_t i = 0; i < history.process_count; i++) {
		const struct process *process = history.processes[i];
		for (size_t j = 0; j < process->device_count; j++)
			all[count++] = process->devices[j];
	}
	qsort(all, count, sizeof(void *), by_card_then_size);
	if (status == CLI_OK)
		print(out, all, count);
	free(all);
	history_destroy(&history);
	return status;
}

/* Draws over the last frame, since clearing the screen first flickers. */
static enum cli_status
redraw(char **folders, const struct state_filter *filter)
{
	char *text = NULL;
	size_t length = 0;
	FILE *frame = open_memstream(&text, &length);
	if (!frame)
		return CLI_SYSTEM;
	fputs("vrampool top: q quits. Contexts and jobs without vrampool are not counted.\n\n",
	      frame);
	enum cli_status status =
		print_once(frame, folders, filter, print_cards);
	fclose(frame);

	struct winsize window = {0};
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
	fputs("\033[H", stdout);
	int row = 1;
	for (char *rest = text, *line; (line = strsep(&rest, "\n")) &&
				       (!window.ws_row || row <= window.ws_row);
	     row++)
		printf("%s\033[2K%s", row > 1 ? "\n" : "", line);
	fputs("\033[J", stdout);
	fflush(stdout);
	free(text);
	return status;
}

static void
catch_signal(int number)
{
	caught_signal = number;
}

/* Ctrl-Z is turned off, as a stopped process would keep the screen. */
static bool
take_keyboard(struct termios *before)
{
	if (tcgetattr(STDIN_FILENO, before) != 0)
		return false;
	struct termios settings = *before;
	settings.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	settings.c_cc[VMIN] = 1;
	settings.c_cc[VSUSP] = _POSIX_VDISABLE;
	return tcsetattr(STDIN_FILENO, TCSANOW, &settings) == 0;
}

static enum cli_status
watch(char **folders, const struct state_filter *filter, int interval_ms)
{
	static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
	for (size_t i = 0; i < sizeof(fatal) / sizeof(*fatal); i++)
		sigaction(fatal[i],
			  &(struct sigaction){.sa_handler = catch_signal},
			  NULL);

	struct termios before;
	bool has_keyboard = take_keyboard(&before);
	struct pollfd keyboard = {has_keyboard ? STDIN_FILENO : -1, POLLIN, 0};
	enum cli_status status = CLI_OK;
	char key = 0;

	fputs(ENTER_SCREEN, stdout);
	while (!caught_signal && key != 'q' &&
	       (status = redraw(folders, filter)) == CLI_OK) {
		if (poll(&keyboard, 1, interval_ms) > 0 &&
		    read(STDIN_FILENO, &key, 1) != 1)
			break;
	}
	fputs(LEAVE_SCREEN, stdout);
	fflush(stdout);
	if (has_keyboard)
		tcsetattr(STDIN_FILENO, TCSANOW, &before);
	if (caught_signal) {
		signal(caught_signal, SIG_DFL);
		raise(caught_signal);
	}
	/* The reason went with the second screen, so have it said again. */
	return status == CLI_OK
		       ? CLI_OK
		       : print_once(stdout, folders, filter, print_cards);
}

enum cli_status
top_command(char **arguments)
{
	const char *once = NULL, *all = NULL, *json = NULL, *interval = "1s";
	const struct flag flags[] = {
		{"once", NULL,
		 "Print the table once, as happens when the output is no terminal.",
		 &once},
		{"all", NULL, "Also show processes that were killed.", &all},
		{"json", NULL, "Print the rows once, as one line of JSON.",
		 &json},
		{"interval", "TIME",
		 "Redraw this often, such as 500ms or 2s. Default: 1s.",
		 &interval},
		{0},
	};
	const struct syntax syntax = {
		.command = "top",
		.operands = "[STATE_FOLDER...]",
		.description =
			"Shows the processes on each card, from their state files. The default folder\n"
			"is POOL_STATE_DIR, or else this user's own.",
		.flags = flags,
	};
	enum cli_status status;
	int64_t interval_ms;

	if (!flags_parse(&syntax, arguments, &status))
		return status;
	if (!parse_milliseconds(interval, &interval_ms) ||
	    interval_ms < LEAST_INTERVAL_MS || interval_ms > MOST_INTERVAL_MS) {
		cli_say("--interval \"%s\" is not valid; expected a time from 50ms to 3600s",
			interval);
		return CLI_BAD_SETTING;
	}

	struct state_filter filter = {.skips_exited = true,
				      .dead_since_ms = all ? 0 : INT64_MAX};
	if (json)
		return print_once(stdout, arguments, &filter, top_print_json);
	const char *terminal = getenv("TERM");
	if (once || !isatty(STDOUT_FILENO) ||
	    (terminal && strcmp(terminal, "dumb") == 0))
		return print_once(stdout, arguments, &filter, print_cards);
	return watch(arguments, &filter, (int)interval_ms);
}

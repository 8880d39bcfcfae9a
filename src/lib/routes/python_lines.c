/*
 * Autograd's threads have no frames of their own, and another thread's cannot
 * be read safely. But backward() first makes the gradient that it starts from,
 * on the caller's thread, and keeps it until it returns. While that tensor
 * lives, its line is the one that waits.
 */
#include "routes/python_lines.h"

#include <string.h>
#include <sys/prctl.h>

#include "base/lock.h"
#include "common/thread.h"
#include "frameworks/gil.h"
#include "frameworks/python_stack.h"
#include "stats/lines.h"

#define PASS_LIMIT 16

/* A call of backward() that has not returned. */
struct pass {
	uint64_t gradient;
	const struct lines_thread *caller;
	struct line_source source;
};

static struct mutex lock = MUTEX(LOCK_LEAF);
static struct pass passes[PASS_LIMIT]; /* Guarded by lock. */
static atomic_int pass_count;          /* Written under lock. */

static atomic_bool has_seen_model;

/* Either the gradient or the caller names it. */
static void
end_pass(uint64_t gradient, const struct lines_thread *caller)
{
	if (pass_count == 0)
		return;
	mutex_lock(&lock);
	for (int i = 0; i < pass_count; i++)
		if (passes[i].gradient == gradient ||
		    passes[i].caller == caller)
			passes[i] = passes[--pass_count];
	mutex_unlock(&lock);
}

static void
begin_pass(struct pass pass)
{
	mutex_lock(&lock);
	if (pass_count < PASS_LIMIT)
		passes[pass_count++] = pass;
	mutex_unlock(&lock);
}

/* If threads wait at different lines, it is not known whose tensor this is. */
static struct line_source
waiting_source(void)
{
	struct line_source source = {.line = &place_backward};
	mutex_lock(&lock);
	bool is_known = pass_count > 0;
	for (int i = 1; i < pass_count; i++)
		is_known &= passes[i].source.line == passes[0].source.line;
	if (is_known)
		source = passes[0].source;
	mutex_unlock(&lock);
	return source;
}

/* PyTorch names such a thread before it gives it work. */
static bool
is_autograd_thread(void)
{
	struct lines_thread *thread = &this_thread.lines;
	if (!thread->is_name_read) {
		char name[16] = "";
		prctl(PR_GET_NAME, name);
		thread->is_autograd = strncmp(name, "pt_autograd",
					      strlen("pt_autograd")) == 0;
		thread->is_name_read = true;
	}
	return thread->is_autograd;
}

/* Its line is NULL if there is none. */
static struct line_source
source_of(const struct python_stack *stack)
{
	if (stack->user)
		return (struct line_source){stack->user, stack->library};
	if (!is_autograd_thread())
		return (struct line_source){.line = stack->library};
	struct line_source source = waiting_source();
	if (stack->library)
		source.inside = stack->library;
	return source;
}

static struct line_source
find_source(void)
{
	struct python_stack stack = python_stack_read();
	return source_of(&stack);
}

void
python_lines_prepare(void)
{
	static atomic_bool is_prepared;
	if (!is_prepared) {
		lines_set_finder(find_source);
		is_prepared = true;
	}
}

/*
 * Memory also climbs while a model loads, in a forward pass, and in an
 * optimiser's first step. None of those is a leak, so none may count as many
 * steps.
 */
static bool
is_step(const struct lines_thread *thread, const struct python_stack *stack)
{
	/* A loop that makes no tensor between its calls of the model. */
	if (stack->is_in_model)
		return thread->was_in_model && stack->model_point &&
		       stack->model_point == thread->first_point &&
		       stack->model_point != thread->last_point;
	if (has_seen_model)
		return thread->was_in_model || stack->starts_backward;
	return stack->is_direct && !stack->is_building;
}

static void
count_step(struct lines_thread *thread, const struct python_stack *stack)
{
	if ((stack->is_in_model || stack->starts_backward) && !has_seen_model &&
	    !atomic_exchange(&has_seen_model, true))
		lines_restart_steps();
	if (is_step(thread, stack))
		lines_note_step();
	if (!thread->was_in_model || !thread->first_point)
		thread->first_point = stack->model_point;
	thread->last_point = stack->model_point;
	thread->was_in_model = stack->is_in_model;
}

static void
check_for_exit(void)
{
	static atomic_bool is_noted;
	if (gil_is_closed() && !is_noted) {
		lines_note_exit();
		is_noted = true;
	}
}

void
python_lines_add(int ordinal, uint64_t address, uint64_t size_bytes)
{
	check_for_exit();
	struct python_stack stack = python_stack_read();
	struct line_source source = source_of(&stack);
	if (!source.line)
		source.line = &place_unknown;

	/* A graph may keep the gradient, but this thread waits no longer. */
	struct lines_thread *thread = &this_thread.lines;
	if (!is_autograd_thread()) {
		end_pass(0, thread);
		if (stack.starts_backward)
			begin_pass((struct pass){address, thread, source});
		count_step(thread, &stack);
	}
	lines_add_tensor(ordinal, address, size_bytes, source);
}

void
python_lines_remove(uint64_t address)
{
	check_for_exit();
	end_pass(address, NULL);
	lines_remove_tensor(address);
}

#include "frameworks/gil.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/gate.h"
#include "frameworks/python.h"

/* Only a stuck GPU keeps our thread inside for this long. */
#define WAIT_LIMIT_MS 5000

/* Our thread enters a gate, and then reads `is_closed`. */
static struct gate interpreter; /* Each fork closes it for a while. */
static struct gate with_gil;
static struct gate frames; /* Threads of the job enter this one. */
static atomic_bool is_open;
static atomic_bool is_closed;
static atomic_bool is_armed;
static void (*look)(void);
static int gil_state; /* Our thread's own. */

/* Our thread may be waiting for the GIL, so this drops it. */
static void
wait_until_empty(void)
{
	if (interpreter.inside_count == 0)
		return;
	void *thread = python.PyEval_SaveThread();
	gate_drain(&interpreter, 0, WAIT_LIMIT_MS);
	python.PyEval_RestoreThread(thread);
}

/* Python frees its daemon threads' frames next. A reader needs no GIL. */
static void
wait_for_end(void)
{
	gate_drain(&frames, 0, WAIT_LIMIT_MS);
	wait_until_empty();
}

/* This covers an atexit list that is cleared, or that we joined too late. */
static void
on_forgotten(struct object *capsule)
{
	(void)capsule;
	is_closed = true;
	wait_for_end();
}

#define CALLBACK(name)                                                         \
	static struct object *name(                                            \
		__attribute__((unused)) struct object *self,                   \
		__attribute__((unused)) struct object *arguments)

CALLBACK(on_interpreter_exit)
{
	bool was_closed = atomic_exchange(&is_closed, true);
	wait_for_end();
	if (!was_closed)
		look();
	return python_none();
}

CALLBACK(on_main_thread_end)
{
	if (!is_closed)
		look();
	return python_none();
}

CALLBACK(before_fork)
{
	interpreter.closer_count++;
	wait_until_empty();
	return python_none();
}

CALLBACK(after_fork)
{
	/* The fork may have begun before we were armed. */
	if (interpreter.closer_count > 0)
		interpreter.closer_count--;
	return python_none();
}

/* Takes both argument objects over. A failure leaves Python's error set. */
static bool
call(const char *module_name, const char *name, struct object *arguments,
     struct object *keywords)
{
	struct object *module =
		python.PyErr_Occurred()
			? NULL
			: python.PyImport_ImportModule(module_name);
	struct object *function =
		module ? python.PyObject_GetAttrString(module, name) : NULL;
	struct object *result =
		function ? python.PyObject_Call(function, arguments, keywords)
			 : NULL;
	python_drop(result);
	python_drop(function);
	python_drop(module);
	python_drop(keywords);
	python_drop(arguments);
	return result != NULL;
}

static struct object *
callable(const struct python_method *method, struct object *self)
{
	struct object *function = python.PyCFunction_NewEx(method, self, NULL);
	python_drop(self);
	return function;
}

static bool
register_for_exit(void)
{
	static const struct python_method method =
		PYTHON_METHOD("vrampool_exit", on_interpreter_exit);
	struct object *capsule =
		python.PyCapsule_New(&gil_state, NULL, on_forgotten);
	return capsule &&
	       call("atexit", "register",
		    python.Py_BuildValue("(N)", callable(&method, capsule)),
		    NULL);
}

static bool
register_for_forks(void)
{
	static const struct python_method before =
		PYTHON_METHOD("vrampool_before_fork", before_fork);
	static const struct python_method after =
		PYTHON_METHOD("vrampool_after_fork", after_fork);
	return call("posix", "register_at_fork", python.Py_BuildValue("()"),
		    python.Py_BuildValue(
			    "{sNsN}", "before", callable(&before, NULL),
			    "after_in_parent", callable(&after, NULL)));
}

/* A forked worker skips atexit, but ends its threads. This is only a bonus. */
static void
register_for_workers(void)
{
	static const struct python_method method =
		PYTHON_METHOD("vrampool_last_look", on_main_thread_end);
	struct object *threading = python_module("threading");
	struct object *function = callable(&method, NULL);
	struct object *list = python_get(threading, "._threading_atexits");
	if (function)
		python_drop(python_call(list, ".append", "(O)", function));
	python_drop(list);
	python_drop(function);
	python_drop(threading);
}

/* Two threads may both do this, since an import drops the GIL. That is safe. */
static int
arm(void *unused)
{
	(void)unused;
	if (is_armed || is_closed)
		return 0;
	if (register_for_exit() && register_for_forks()) {
		is_armed = true;
		register_for_workers();
	} else {
		is_closed = true;
		/* A Ctrl-C that lands here belongs to the job. */
		if (!python.PyErr_ExceptionMatches(*python_exception))
			return -1;
	}
	python.PyErr_Clear();
	return 0;
}

static void
close_in_child(void)
{
	is_closed = true;
	interpreter.inside_count = with_gil.inside_count = 0;
	frames.inside_count = 0;
}

/* C code may call exit(), which destroys a framework under a running Python. */
static void
close_at_c_exit(void)
{
	is_closed = true;
	gate_drain(&with_gil, 0, WAIT_LIMIT_MS);
}

bool
gil_open(void *(*look_up)(const char *name), void (*last_look)(void))
{
	look = last_look;
	/*
	 * Shutdown runs pending calls before atexit's. So once this is queued,
	 * the interpreter cannot end without closing the gate.
	 */
	is_open = python_find(look_up) && python.Py_IsInitialized() &&
		  pthread_atfork(NULL, NULL, close_in_child) == 0 &&
		  atexit(close_at_c_exit) == 0 &&
		  python.Py_AddPendingCall(arm, NULL) == 0;
	return is_open;
}

bool
gil_keep_frames(void)
{
	frames.inside_count++;
	if (is_open && !is_closed)
		return true;
	gil_release_frames();
	return false;
}

void
gil_release_frames(void)
{
	frames.inside_count--;
}

bool
gil_enter(void)
{
	if (!gate_try_enter(&interpreter))
		return false;
	if (is_closed || !python.Py_IsInitialized()) {
		interpreter.inside_count--;
		return false;
	}
	gil_state = python.PyGILState_Ensure();
	with_gil.inside_count++;
	/* A main thread that is blocked never runs the pending call. */
	if (arm(NULL) != 0)
		python.PyErr_Clear();
	if (!is_closed && interpreter.closer_count == 0)
		return true;
	gil_leave();
	return false;
}

void
gil_leave(void)
{
	with_gil.inside_count--;
	python.PyGILState_Release(gil_state);
	interpreter.inside_count--;
}

bool
gil_is_closed(void)
{
	return is_closed;
}

bool
gil_was_interrupted(void)
{
	struct object *sys = python_module("sys");
	bool was = is_closed &&
		   python_equals(python_get(sys, ".last_type.__name__"),
				 "KeyboardInterrupt");
	python_drop(sys);
	return was;
}

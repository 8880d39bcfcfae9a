#include "common/thread.h"

#include <pthread.h>
#include <signal.h>

_Thread_local struct thread_state this_thread;
atomic_uint thread_plain_call_count;

int
thread_spawn(void *(*run)(void *unused))
{
	sigset_t all;
	sigset_t previous;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	pthread_t thread;
	int error = pthread_create(&thread, NULL, run, NULL);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	if (!error)
		pthread_detach(thread);
	return error;
}

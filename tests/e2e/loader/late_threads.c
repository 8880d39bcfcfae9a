/* A preload that stops vrampool's threads for good as they name themselves. */
#include <pthread.h>
#include <string.h>
#include <unistd.h>

__attribute__((visibility("default"))) int
pthread_setname_np(pthread_t thread, const char *name)
{
	(void)thread;
	while (strncmp(name, "vrampool", strlen("vrampool")) == 0)
		pause();
	return 0;
}

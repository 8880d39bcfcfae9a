/* A preload that ends any process with POOL_FREE=deferred, as a crash would. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

__attribute__((constructor)) static void
on_load(void)
{
	const char *mode = getenv("POOL_FREE");
	if (mode && strcmp(mode, "deferred") == 0)
		raise(SIGKILL);
}

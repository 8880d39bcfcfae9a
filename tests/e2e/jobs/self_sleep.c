#include "self_sleep.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

char self_sleep_reply[4096];

static pid_t
start_command(int output)
{
	char pid[16];
	char folder[1024];
	snprintf(pid, sizeof(pid), "%d", getpid());
	snprintf(folder, sizeof(folder), "POOL_STATE_DIR=%s",
		 getenv("POOL_STATE_DIR"));
	char *words[] = {getenv("JOB_COMMAND"), "sleep", pid, "--json", NULL};
	char *variables[] = {folder, "ASAN_OPTIONS=detect_leaks=0", NULL};
	CHECK(words[0]);

	pid_t command;
	posix_spawn_file_actions_t actions;
	OK(posix_spawn_file_actions_init(&actions));
	OK(posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO));
	OK(posix_spawn(&command, words[0], &actions, NULL, words, variables));
	posix_spawn_file_actions_destroy(&actions);
	return command;
}

bool
self_sleep(void)
{
	int ends[2];
	OK(pipe2(ends, O_CLOEXEC));
	pid_t command = start_command(ends[1]);
	close(ends[1]);
	int status;
	EQUAL(waitpid(command, &status, 0), command);
	ssize_t length =
		read(ends[0], self_sleep_reply, sizeof(self_sleep_reply) - 1);
	close(ends[0]);
	CHECK(length > 0);
	self_sleep_reply[length] = '\0';
	return status == 0;
}

uint64_t
self_sleep_figure(const char *name)
{
	char key[64];
	snprintf(key, sizeof(key), "\"%s\":", name);
	const char *found = strstr(self_sleep_reply, key);
	CHECK(found);
	return strtoull(found + strlen(key), NULL, 10);
}

uint64_t
unforked_bytes(void)
{
	FILE *maps = fopen("/proc/self/smaps", "re");
	CHECK(maps);
	uint64_t bytes = 0;
	uint64_t size_bytes = 0;
	for (char line[1024]; fgets(line, sizeof(line), maps);) {
		if (strncmp(line, "Size:", 5) == 0)
			size_bytes = strtoull(line + 5, NULL, 10) * KIB;
		if (strncmp(line, "VmFlags:", 8) == 0 && strstr(line, " dc"))
			bytes += size_bytes;
	}
	fclose(maps);
	return bytes;
}

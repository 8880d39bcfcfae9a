/* identity.h: who this process is, for records and for file names. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct identity {
	int pid;
	int rank; /* -1 outside a distributed job. */
	char host[256];
	char job[128];
	char program[128];
	char command[1024];
	uint64_t started_us;
	int ending_signal; /* The one that is about to end the process, or 0. */
};

/* Call at start-up. */
void identity_remember_program(void);

/* `lookup` is as getenv. */
void identity_read(struct identity *identity,
		   char *(*lookup)(const char *name));

/*
 * Replaces %p, %h, %r, %j and %%. A folder gets a file of this process's own,
 * with the given extension. False, with an empty path, if it is too long.
 */
bool identity_expand_path(const struct identity *identity, const char *pattern,
			  const char *extension, char *path, size_t capacity);

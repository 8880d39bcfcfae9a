/*
 * socket.h: sockets between processes of one user. They have abstract names,
 * so they need no folder and leave nothing behind.
 *
 * A forked child closes them all at once: a copy would keep a dead reader's
 * blocks pinned, and a dead exporter's name alive.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/list.h"

#define CHANNEL_MAX_FILES 32
#define CHANNEL_TIMEOUT_MS 10000

/* It must stay at one address while it is open. */
struct channel {
	struct list link;
	int file;
	bool waits;
	uint64_t inode;
};

/* Descriptors that travel with a message. */
struct channel_files {
	size_t count;
	int files[CHANNEL_MAX_FILES];
};

/* Functions that return an int give 0 or an errno value. */
int channel_listen(struct channel *channel, uint64_t name);

/* Both give EACCES for another user. Only the second one waits. */
int channel_accept(struct channel *channel, const struct channel *listener);
int channel_connect(struct channel *channel, uint64_t name);

/* False if the job has closed the descriptor, whose number is then its own. */
bool channel_is_intact(const struct channel *channel);
void channel_close(struct channel *channel);

/*
 * An accepted channel never waits, and a connected one gives EAGAIN after the
 * timeout. EPIPE means that the other end has gone. `files` may be NULL; the
 * caller starts it empty to receive, and closes it whatever the outcome.
 */
int channel_send(const struct channel *channel, const void *message,
		 size_t size_bytes, const struct channel_files *files);
int channel_receive(const struct channel *channel, void *message,
		    size_t size_bytes, struct channel_files *files);
void channel_close_files(struct channel_files *files);

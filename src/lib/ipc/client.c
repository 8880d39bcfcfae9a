#include "ipc/client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/lock.h"
#include "base/message.h"

struct connection {
	struct channel channel;
	struct mutex turn; /* Held from a request until its reply. */
	/* Guarded by the lock below. */
	struct hash_link link; /* In `connections`, until it is lost. */
	size_t lease_count;
	bool is_lost;
};

static struct mutex lock = MUTEX(LOCK_LEAF);
static struct hash connections;
static _Atomic uint64_t last_number; /* For leases and sequences alike. */

static CUresult
explain(int error)
{
	if (error == ENOMEM)
		return CUDA_ERROR_OUT_OF_MEMORY;
	if (error == EAGAIN) {
		WARN_ONCE(
			"cannot open an IPC handle: the exporting process gave no answer in %d s",
			CHANNEL_TIMEOUT_MS / 1000);
		return CUDA_ERROR_TIMEOUT;
	}
	if (error == ECONNREFUSED || error == EPIPE || error == EACCES) {
		WARN_ONCE(
			"cannot open an IPC handle: the exporting process has ended, or has another user or network namespace");
		return CUDA_ERROR_INVALID_HANDLE;
	}
	WARN_ONCE("cannot open an IPC handle: %s", strerror(error));
	return CUDA_ERROR_OPERATING_SYSTEM;
}

/* Counts a lease on the exporter's connection, or else on `fresh`, if any. */
static struct connection *
share(uint64_t server, struct connection *fresh)
{
	mutex_lock(&lock);
	struct hash_link *link = hash_find(&connections, server);
	struct connection *connection =
		link ? CONTAINER_OF(link, struct connection, link) : fresh;
	if (!link && fresh)
		hash_insert(&connections, &fresh->link, server);
	if (connection)
		connection->lease_count++;
	mutex_unlock(&lock);
	return connection;
}

static int
find_connection(uint64_t server, struct connection **out)
{
	*out = share(server, NULL);
	if (*out)
		return 0;
	struct connection *fresh = malloc(sizeof(*fresh));
	if (!fresh)
		return ENOMEM;
	*fresh = (struct connection){.turn = MUTEX(LOCK_TABLE)};
	int error = channel_connect(&fresh->channel, server);
	if (!error && (*out = share(server, fresh)) == fresh)
		return 0;
	if (!error)
		channel_close(&fresh->channel);
	free(fresh);
	return error;
}

static void
lose_locked(struct connection *connection)
{
	if (!connection->is_lost)
		hash_remove(&connections, &connection->link);
	connection->is_lost = true;
}

/* A timeout keeps the connection, since other leases depend on it. */
static CUresult
ask(const struct client_lease *lease, enum ipc_request_kind kind, uint64_t from,
    struct ipc_reply *reply, struct channel_files *files)
{
	const struct channel *channel = &lease->connection->channel;
	struct ipc_request request = {kind, ++last_number, lease->lease_id,
				      from, lease->token};
	mutex_lock(&lease->connection->turn);
	int error = channel_send(channel, &request, sizeof(request), NULL);
	for (reply->sequence = 0;
	     !error && reply->sequence != request.sequence;) {
		channel_close_files(files);
		error = channel_receive(channel, reply, sizeof(*reply), files);
	}
	mutex_unlock(&lease->connection->turn);
	if (error == EPIPE) {
		mutex_lock(&lock);
		lose_locked(lease->connection);
		mutex_unlock(&lock);
	}
	return error ? explain(error) : (CUresult)reply->result;
}

CUresult
client_lease_begin(struct client_lease *lease, const struct token *token,
		   struct ipc_reply *reply, struct channel_files *files)
{
	*lease = (struct client_lease){.lease_id = ++last_number,
				       .token = *token};
	int error = find_connection(token->server, &lease->connection);
	if (error)
		return explain(error);
	CUresult result = ask(lease, IPC_OPEN, token->address, reply, files);
	if (result != CUDA_SUCCESS)
		client_lease_end(lease);
	return result;
}

CUresult
client_lease_continue(const struct client_lease *lease, uint64_t from,
		      struct ipc_reply *reply, struct channel_files *files)
{
	return ask(lease, IPC_MORE, from, reply, files);
}

void
client_lease_end(struct client_lease *lease)
{
	struct connection *connection = lease->connection;
	mutex_lock(&lock);
	bool is_shared = connection->lease_count > 1;
	if (!is_shared)
		lose_locked(connection);
	mutex_unlock(&lock);

	/* If this is lost, the pin goes with the connection. */
	struct ipc_request request = {.kind = IPC_CLOSE,
				      .lease_id = lease->lease_id};
	if (is_shared)
		channel_send(&connection->channel, &request, sizeof(request),
			     NULL);

	mutex_lock(&lock);
	bool is_last = --connection->lease_count == 0;
	if (is_last)
		lose_locked(connection);
	mutex_unlock(&lock);
	if (is_last) {
		channel_close(&connection->channel);
		free(connection);
	}
}

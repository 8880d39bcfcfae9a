#include "ipc/client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/message.h"

struct connection {
	struct hash_link
		link; /* In connections, until its connection is lost. */
	struct channel channel;
	size_t lease_count;
	bool is_lost;
};

static struct hash connections;
static uint64_t last_number; /* For leases and sequences alike. */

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

static int
find_connection(uint64_t server, struct connection **out)
{
	struct hash_link *link = hash_find(&connections, server);
	if (link) {
		*out = CONTAINER_OF(link, struct connection, link);
		return 0;
	}
	struct connection *connection = calloc(1, sizeof(*connection));
	int error = connection ? channel_connect(&connection->channel, server)
			       : ENOMEM;
	if (error) {
		free(connection);
		return error;
	}
	hash_insert(&connections, &connection->link, server);
	*out = connection;
	return 0;
}

static void
lose(struct connection *connection)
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
	int error = channel_send(channel, &request, sizeof(request), NULL);
	for (reply->sequence = 0;
	     !error && reply->sequence != request.sequence;) {
		channel_close_files(files);
		error = channel_receive(channel, reply, sizeof(*reply), files);
	}
	if (error == EPIPE)
		lose(lease->connection);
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
	lease->connection->lease_count++;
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
	/* If this is lost, the pin goes with the connection. */
	if (--connection->lease_count > 0) {
		struct ipc_request request = {.kind = IPC_CLOSE,
					      .lease_id = lease->lease_id};
		channel_send(&connection->channel, &request, sizeof(request),
			     NULL);
		return;
	}
	lose(connection);
	channel_close(&connection->channel);
	free(connection);
}

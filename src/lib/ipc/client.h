/*
 * client.h: a reader's lease on another process's block. Leases from one
 * exporter share a connection. Only calls to one exporter wait for each other.
 */
#pragma once

#include "ipc/protocol.h"

struct client_lease {
	struct connection *connection;
	uint64_t lease_id;
	struct token token;
};

/*
 * Pins the block and gets its first extents. After a failure there is no lease
 * to end. Either way the caller closes `files`, which starts empty.
 */
CUresult client_lease_begin(struct client_lease *lease,
			    const struct token *token, struct ipc_reply *reply,
			    struct channel_files *files);

/* Gets the extents from the exporter's address `from` on. */
CUresult client_lease_continue(const struct client_lease *lease, uint64_t from,
			       struct ipc_reply *reply,
			       struct channel_files *files);

/* The exporter may reuse the block from now on. */
void client_lease_end(struct client_lease *lease);

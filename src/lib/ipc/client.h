/*
 * client.h: a reader's claim on another process's block. Loans from one exporter
 * share a connection. The caller makes one call at a time.
 */
#pragma once

#include "ipc/protocol.h"

struct loan {
	struct lender *lender;
	uint64_t lease;
	struct token token;
};

/*
 * Pins the block and gets its first extents. After a failure there is no loan
 * to end. Either way the caller closes `files`, which starts empty.
 */
CUresult loan_begin(struct loan *loan, const struct token *token,
		    struct answer *answer, struct channel_files *files);

/* Gets the extents from the exporter's address `from` on. */
CUresult loan_continue(const struct loan *loan, uint64_t from,
		       struct answer *answer, struct channel_files *files);

/* The exporter may reuse the block from now on. */
void loan_end(struct loan *loan);

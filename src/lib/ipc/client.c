#include "ipc/client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/message.h"

struct lender {
	struct hash_link link; /* In lenders, until its connection is lost. */
	struct channel channel;
	size_t loan_count;
	bool is_lost;
};

static struct hash lenders;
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
find_lender(uint64_t server, struct lender **out)
{
	struct hash_link *link = hash_find(&lenders, server);
	if (link) {
		*out = CONTAINER_OF(link, struct lender, link);
		return 0;
	}
	struct lender *lender = calloc(1, sizeof(*lender));
	int error = lender ? channel_connect(&lender->channel, server) : ENOMEM;
	if (error) {
		free(lender);
		return error;
	}
	hash_insert(&lenders, &lender->link, server);
	*out = lender;
	return 0;
}

static void
lose(struct lender *lender)
{
	if (!lender->is_lost)
		hash_remove(&lenders, &lender->link);
	lender->is_lost = true;
}

/* A timeout keeps the connection, since other loans hang on it. */
static CUresult
ask(const struct loan *loan, enum question_kind kind, uint64_t from,
    struct answer *answer, struct channel_files *files)
{
	const struct channel *channel = &loan->lender->channel;
	struct question question = {kind, ++last_number, loan->lease, from,
				    loan->token};
	int error = channel_send(channel, &question, sizeof(question), NULL);
	for (answer->sequence = 0;
	     !error && answer->sequence != question.sequence;) {
		channel_close_files(files);
		error = channel_receive(channel, answer, sizeof(*answer),
					files);
	}
	if (error == EPIPE)
		lose(loan->lender);
	return error ? explain(error) : (CUresult)answer->result;
}

CUresult
loan_begin(struct loan *loan, const struct token *token, struct answer *answer,
	   struct channel_files *files)
{
	*loan = (struct loan){.lease = ++last_number, .token = *token};
	int error = find_lender(token->server, &loan->lender);
	if (error)
		return explain(error);
	loan->lender->loan_count++;
	CUresult result =
		ask(loan, QUESTION_OPEN, token->address, answer, files);
	if (result != CUDA_SUCCESS)
		loan_end(loan);
	return result;
}

CUresult
loan_continue(const struct loan *loan, uint64_t from, struct answer *answer,
	      struct channel_files *files)
{
	return ask(loan, QUESTION_MORE, from, answer, files);
}

void
loan_end(struct loan *loan)
{
	struct lender *lender = loan->lender;
	/* If this is lost, the pin goes with the connection. */
	if (--lender->loan_count > 0) {
		struct question question = {.kind = QUESTION_CLOSE,
					    .lease = loan->lease};
		channel_send(&lender->channel, &question, sizeof(question),
			     NULL);
		return;
	}
	lose(lender);
	channel_close(&lender->channel);
	free(lender);
}

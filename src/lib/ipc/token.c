#include "ipc/token.h"

#include <stddef.h>
#include <string.h>

#define MAGIC "vrampool"

struct wrapping {
	char magic[sizeof(MAGIC) - 1];
	struct token token;
	uint64_t checksum;
};

_Static_assert(sizeof(struct wrapping) == sizeof(CUipcMemHandle),
	       "a token fills a handle, with no padding");

/* Each step is invertible, so a change within one word always shows. */
static uint64_t
checksum_of(const struct wrapping *wrapping)
{
	uint64_t words[offsetof(struct wrapping, checksum) / sizeof(uint64_t)];
	memcpy(words, wrapping, sizeof(words));
	uint64_t sum = 0;
	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++) {
		sum = (sum ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
		sum ^= sum >> 29;
	}
	return sum;
}

void
token_encode(const struct token *token, CUipcMemHandle *handle)
{
	struct wrapping wrapping = {.token = *token};
	memcpy(wrapping.magic, MAGIC, sizeof(wrapping.magic));
	wrapping.checksum = checksum_of(&wrapping);
	memcpy(handle, &wrapping, sizeof(wrapping));
}

enum token_verdict
token_decode(const CUipcMemHandle *handle, struct token *token)
{
	struct wrapping wrapping;
	memcpy(&wrapping, handle, sizeof(wrapping));
	if (memcmp(wrapping.magic, MAGIC, sizeof(wrapping.magic)) != 0)
		return TOKEN_FOREIGN;

	*token = wrapping.token;
	if (wrapping.checksum != checksum_of(&wrapping) ||
	    token->version != TOKEN_VERSION || token->device < 0 ||
	    token->size_bytes == 0 ||
	    token->size_bytes > UINT64_MAX - token->address)
		return TOKEN_DAMAGED;
	return TOKEN_VALID;
}

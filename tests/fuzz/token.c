/* A handle opens only the block that it was made for, or nothing. */
#include <string.h>

#include "fuzz.h"
#include "ipc/token.h"

/* A fuzzer cannot guess a checksum, so it changes a handle that has one. */
struct input {
	struct token token;
	unsigned char flipped_bits[sizeof(CUipcMemHandle)];
};

static bool
is_sound(const struct token *token)
{
	uint64_t end;
	return token->version == TOKEN_VERSION && token->device >= 0 &&
	       token->size_bytes > 0 &&
	       !__builtin_add_overflow(token->address, token->size_bytes, &end);
}

static int
count_changed_words(const struct input *input)
{
	static const unsigned char zeroes[sizeof(uint64_t)];
	int count = 0;
	for (size_t at = 0; at < sizeof(input->flipped_bits);
	     at += sizeof(zeroes))
		count += memcmp(input->flipped_bits + at, zeroes,
				sizeof(zeroes)) != 0;
	return count;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = {0};
	memcpy(&input, data, size < sizeof(input) ? size : sizeof(input));

	CUipcMemHandle handle;
	token_encode(&input.token, &handle);
	for (size_t i = 0; i < sizeof(handle); i++)
		((unsigned char *)&handle)[i] ^= input.flipped_bits[i];

	struct token read;
	enum token_verdict verdict = token_decode(&handle, &read);
	assert((verdict == TOKEN_FOREIGN) ==
	       (memcmp(&handle, "vrampool", 8) != 0));

	/* Changes to two words can cancel out: the checksum is no signature. */
	int changed_words = count_changed_words(&input);
	if (changed_words <= 1)
		assert((verdict == TOKEN_VALID) ==
		       (changed_words == 0 && is_sound(&input.token)));
	if (verdict == TOKEN_VALID) {
		CUipcMemHandle again;
		token_encode(&read, &again);
		assert(is_sound(&read) &&
		       memcmp(&again, &handle, sizeof(handle)) == 0);
	}
	return 0;
}

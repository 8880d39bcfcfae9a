/* A handle opens only the block that it was made for, or nothing. */
#include <string.h>

#include "fuzz.h"
#include "ipc/token.h"

static const char *const words[] = {"vrampool", "\xff\xff\xff\xff", "\x01",
				    NULL};

static uint64_t
pick_number(void)
{
	static const uint64_t edges[] = {0, 1, INT32_MAX, UINT32_MAX,
					 UINT64_MAX};
	return fuzz_below(8) ? fuzz_below(UINT64_C(1) << 40)
			     : edges[fuzz_below(5)];
}

bool
fuzz_once(void)
{
	struct token token = {pick_number(),
			      pick_number(),
			      pick_number(),
			      pick_number(),
			      pick_number(),
			      (int32_t)pick_number(),
			      fuzz_below(8) ? TOKEN_VERSION
					    : (uint32_t)pick_number()};
	CUipcMemHandle made;
	CUipcMemHandle given = {0};
	token_encode(&token, &made);
	const struct fuzz_input *input =
		fuzz_mutate(&made, sizeof(made), words);
	memcpy(&given, input->bytes,
	       input->length < sizeof(given) ? input->length : sizeof(given));

	uint64_t end;
	bool is_sound =
		token.version == TOKEN_VERSION && token.device >= 0 &&
		token.size_bytes > 0 &&
		!__builtin_add_overflow(token.address, token.size_bytes, &end);
	struct token read;
	enum token_verdict verdict = token_decode(&given, &read);
	REQUIRE((verdict == TOKEN_VALID) ==
		(is_sound && memcmp(&given, &made, sizeof(made)) == 0));
	REQUIRE((verdict == TOKEN_FOREIGN) ==
		(memcmp(&given, "vrampool", 8) != 0));
	if (verdict == TOKEN_VALID)
		REQUIRE(memcmp(&read, &token, sizeof(token)) == 0);
	return verdict == TOKEN_VALID;
}

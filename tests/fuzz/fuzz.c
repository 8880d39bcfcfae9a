#include "fuzz.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t state;
static uint64_t trial;
static struct fuzz_input input;

uint64_t
fuzz_below(uint64_t limit)
{
	state = state * 6364136223846793005u + 1442695040888963407u;
	return (state >> 24) % limit;
}

static void
insert(size_t at, const char *bytes, size_t length)
{
	if (length > FUZZ_MAX_BYTES - input.length)
		return;
	memmove(input.bytes + at + length, input.bytes + at, input.length - at);
	memcpy(input.bytes + at, bytes, length);
	input.length += length;
}

static void
mutate_once(const char *const *words, size_t word_count)
{
	size_t at = fuzz_below(input.length + 1);
	size_t span = fuzz_below(input.length - at + 1);
	const char *word = words[fuzz_below(word_count)];
	char piece[64];
	span = span < sizeof(piece) ? span : sizeof(piece);

	switch (fuzz_below(6)) {
	case 0:
		if (at < input.length)
			input.bytes[at] =
				(char)(input.bytes[at] ^ 1 << fuzz_below(8));
		break;
	case 1:
		insert(at, &(char){(char)fuzz_below(256)}, 1);
		break;
	case 2:
		memmove(input.bytes + at, input.bytes + at + span,
			input.length - at - span);
		input.length -= span;
		break;
	case 3:
		/* Now and then, often enough to pass any fixed buffer. */
		memcpy(piece, input.bytes + at, span);
		for (uint64_t n = fuzz_below(20) ? 1 : fuzz_below(600); n > 0;
		     n--)
			insert(at, piece, span);
		break;
	default:
		insert(at, word, strlen(word));
	}
}

const struct fuzz_input *
fuzz_mutate(const void *good, size_t length, const char *const *words)
{
	size_t word_count = 1;
	while (words[word_count])
		word_count++;
	memcpy(input.bytes, good, length);
	input.length = length;
	for (uint64_t n = fuzz_below(4); n > 0; n--)
		mutate_once(words, word_count);
	return &input;
}

char *
fuzz_copy(const struct fuzz_input *source)
{
	char *copy = calloc(source->length + 1, 1);
	REQUIRE(copy);
	return memcpy(copy, source->bytes, source->length);
}

void
fuzz_fail(const char *condition)
{
	fprintf(stderr, "trial %" PRIu64 " failed: %s\ninput: ", trial,
		condition);
	for (size_t i = 0; i < input.length; i++) {
		unsigned char byte = (unsigned char)input.bytes[i];
		fprintf(stderr, byte >= ' ' && byte < 127 ? "%c" : "\\x%02x",
			byte);
	}
	fputc('\n', stderr);
	exit(1);
}

int
main(int count, char **arguments)
{
	if (count != 3) {
		fprintf(stderr, "usage: %s COUNT SEED\n", arguments[0]);
		return 2;
	}
	uint64_t trial_count = strtoull(arguments[1], NULL, 10);
	state = strtoull(arguments[2], NULL, 10);
	uint64_t accepted_count = 0;
	for (trial = 0; trial < trial_count; trial++)
		accepted_count += fuzz_once();
	printf("%s: %" PRIu64 " inputs, %" PRIu64 " accepted\n", arguments[0],
	       trial_count, accepted_count);

	/* Otherwise the trials have all taken one way through the parser. */
	REQUIRE(accepted_count >= trial_count / 20);
	REQUIRE(accepted_count <= trial_count - trial_count / 20);
	return 0;
}

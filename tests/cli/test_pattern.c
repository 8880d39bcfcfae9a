/* The patterns that a replay writes into its blocks. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/units.h"
#include "cli/replay/pattern.h"

static void
spots_stay_inside_and_reach_both_ends(void **state)
{
	(void)state;
	for (uint64_t size = 1; size < 64 * GIB; size += size / 7 + 1) {
		for (uint64_t address = 2 * MIB - 512; address <= 2 * MIB + 512;
		     address += 512) {
			struct pattern_spot spots[PATTERN_MAX_SPOTS];
			size_t count = pattern_spots(address, size, spots);
			uint64_t end = 0;

			assert_in_range(count,
					size > PATTERN_SPOT_BYTES ? 3 : 1,
					PATTERN_MAX_SPOTS);
			for (size_t i = 0; i < count; i++) {
				assert_in_range(spots[i].size_bytes, 1,
						PATTERN_SPOT_BYTES);
				end = max_u64(end, spots[i].offset +
							   spots[i].size_bytes);
			}
			assert_int_equal(spots[0].offset, 0);
			assert_int_equal(end, size);
		}
	}
}

static void
overlapping_spots_agree_and_blocks_differ(void **state)
{
	(void)state;
	uint8_t head[PATTERN_SPOT_BYTES], other[PATTERN_SPOT_BYTES];

	pattern_fill(head, 1, (struct pattern_spot){0, sizeof(head)});
	pattern_fill(other, 1, (struct pattern_spot){3, sizeof(other)});
	assert_memory_equal(head + 3, other, sizeof(head) - 3);
	pattern_fill(other, 2, (struct pattern_spot){0, sizeof(other)});
	assert_memory_not_equal(head, other, 8);
	pattern_fill(other, 1, (struct pattern_spot){2 * MIB, sizeof(other)});
	assert_memory_not_equal(head, other, 8);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(spots_stay_inside_and_reach_both_ends),
		cmocka_unit_test(overlapping_spots_agree_and_blocks_differ),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

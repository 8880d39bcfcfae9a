/* What we declare of NVIDIA's interfaces, against NVIDIA's own headers. */
#include "unit.h"

#include <nvml.h>
#include <string.h>

#include "driver/abi.h"
#include "driver/nvml.h"

#define assert_same_field(ours, our_field, theirs, their_field)                \
	do {                                                                   \
		assert_int_equal(offsetof(ours, our_field),                    \
				 offsetof(theirs, their_field));               \
		assert_int_equal(sizeof(((ours *)0)->our_field),               \
				 sizeof(((theirs *)0)->their_field));          \
	} while (0)

static void
nvml_structures_have_nvidias_layout(void **state)
{
	(void)state;
	assert_int_equal(sizeof(struct nvml_memory), sizeof(nvmlMemory_t));
	assert_same_field(struct nvml_memory, total_bytes, nvmlMemory_t, total);
	assert_same_field(struct nvml_memory, free_bytes, nvmlMemory_t, free);
	assert_same_field(struct nvml_memory, used_bytes, nvmlMemory_t, used);

	assert_int_equal(sizeof(struct nvml_memory_v2),
			 sizeof(nvmlMemory_v2_t));
	assert_same_field(struct nvml_memory_v2, version, nvmlMemory_v2_t,
			  version);
	assert_same_field(struct nvml_memory_v2, total_bytes, nvmlMemory_v2_t,
			  total);
	assert_same_field(struct nvml_memory_v2, reserved_bytes,
			  nvmlMemory_v2_t, reserved);
	assert_same_field(struct nvml_memory_v2, free_bytes, nvmlMemory_v2_t,
			  free);
	assert_same_field(struct nvml_memory_v2, used_bytes, nvmlMemory_v2_t,
			  used);

	assert_int_equal(sizeof(struct nvml_process),
			 sizeof(nvmlProcessInfo_t));
	assert_same_field(struct nvml_process, pid, nvmlProcessInfo_t, pid);
	assert_same_field(struct nvml_process, used_bytes, nvmlProcessInfo_t,
			  usedGpuMemory);

	assert_int_equal(NVML_NO_LIBRARY, NVML_ERROR_LIBRARY_NOT_FOUND);
}

static void
a_graph_nodes_head_has_nvidias_layout(void **state)
{
	(void)state;
	assert_same_field(struct graph_node_head, type, CUgraphNodeParams,
			  type);
	assert_same_field(struct graph_node_head, alloc, CUgraphNodeParams,
			  alloc);
	assert_same_field(struct graph_node_head, alloc.dptr, CUgraphNodeParams,
			  alloc.dptr);
	assert_same_field(struct graph_node_head, freed, CUgraphNodeParams,
			  free.dptr);
}

struct row {
	const char *field;
	const char *symbol;
	int version;
};

/* The compiler checks each row's types. This checks that the rows pair up. */
static void
each_hook_forwards_to_the_same_abi(void **state)
{
	(void)state;
	static const struct row functions[] = {
#define DRIVER(field, name, suffix, version) {#field, #name #suffix, version},
#include "driver/driver.def"
	};
	static const struct row hooks[] = {
#define HOOK(name, suffix, version, flavour, class, field, ...)                \
	{#field, #name #suffix, version},
#include "intercept/hooks.def"
	};
	for (size_t i = 0; i < sizeof(hooks) / sizeof(*hooks); i++) {
		const struct row *function = functions;
		while (strcmp(function->field, hooks[i].field) != 0)
			function++;
		size_t length = strlen(function->symbol);
		const char *rest = hooks[i].symbol + length;
		assert_memory_equal(hooks[i].symbol, function->symbol, length);
		assert_true(!*rest || strcmp(rest, "_ptsz") == 0);
		assert_int_equal(hooks[i].version, function->version);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nvml_structures_have_nvidias_layout),
		cmocka_unit_test(a_graph_nodes_head_has_nvidias_layout),
		cmocka_unit_test(each_hook_forwards_to_the_same_abi),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

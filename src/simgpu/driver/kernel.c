#include "kernel.h"

#include <stdlib.h>
#include <string.h>

#include "module.h"
#include "space.h"
#include "transfer.h"
#include "vmm.h"

#define BUFFER_BYTES 8192

/* One attempt to run a launch. */
struct run {
	const struct launch *launch;
	struct context *context;
	uint64_t queued_id;
};

/* A body returns CUDA_ERROR_NOT_READY to be run again. */
struct test_kernel {
	const char *name;
	size_t argument_count;
	CUresult (*body)(const struct run *run, const uint64_t *arguments);
};

static struct transfer
describe(const struct run *run, uint64_t address, void *buffer, uint64_t size,
	 bool writing)
{
	struct side device = {.address = address};
	struct side host = {.address = (uintptr_t)buffer, .pageable = true};
	return (struct transfer){
		.to = writing ? device : host,
		.from = writing ? host : device,
		.width = size,
		.height = 1,
		.kernel = run->launch->name,
		.is_dependent = run->launch->is_dependent,
		.queued_id = run->queued_id,
	};
}

static CUresult
load(const struct run *run, uint64_t address, void *buffer, uint64_t size)
{
	struct transfer transfer = describe(run, address, buffer, size, false);
	return transfer_run(&transfer, run->context);
}

static CUresult
store(const struct run *run, uint64_t address, void *buffer, uint64_t size)
{
	struct transfer transfer = describe(run, address, buffer, size, true);
	return transfer_run(&transfer, run->context);
}

static CUresult
write_pattern(const struct run *run, const uint64_t *arguments)
{
	uint8_t buffer[BUFFER_BYTES];
	for (uint64_t done = 0; done < arguments[1]; done += sizeof(buffer)) {
		uint64_t size = smaller(arguments[1] - done, sizeof(buffer));
		for (uint64_t i = 0; i < size; i++)
			buffer[i] = simgpu_pattern(arguments[2], done + i);
		TRY(store(run, arguments[0] + done, buffer, size));
	}
	return CUDA_SUCCESS;
}

static CUresult
add(const struct run *run, const uint64_t *arguments)
{
	uint8_t buffer[BUFFER_BYTES];
	for (uint64_t done = 0; done < arguments[1]; done += sizeof(buffer)) {
		uint64_t size = smaller(arguments[1] - done, sizeof(buffer));
		TRY(load(run, arguments[0] + done, buffer, size));
		for (uint64_t i = 0; i < size; i++)
			buffer[i] += (uint8_t)arguments[2];
		TRY(store(run, arguments[0] + done, buffer, size));
	}
	return CUDA_SUCCESS;
}

static CUresult
copy(const struct run *run, const uint64_t *arguments)
{
	struct transfer transfer =
		describe(run, arguments[0], NULL, arguments[2], true);
	transfer.from = (struct side){.address = arguments[1]};
	return transfer_run(&transfer, run->context);
}

static CUresult
checksum(const struct run *run, const uint64_t *arguments)
{
	uint8_t buffer[BUFFER_BYTES];
	uint64_t sum = 0;
	for (uint64_t done = 0; done < arguments[1]; done += sizeof(buffer)) {
		uint64_t size = smaller(arguments[1] - done, sizeof(buffer));
		TRY(load(run, arguments[0] + done, buffer, size));
		for (uint64_t i = 0; i < size; i++)
			sum = simgpu_checksum_step(sum, buffer[i]);
	}
	return store(run, arguments[2], &sum, sizeof(sum));
}

static CUresult
follow(const struct run *run, const uint64_t *arguments)
{
	uint64_t followed[] = {0, arguments[1], arguments[2]};
	TRY(load(run, arguments[0], &followed[0], sizeof(followed[0])));
	return checksum(run, followed);
}

static CUresult
wait_for_value(const struct run *run, const uint64_t *arguments)
{
	uint32_t found;
	uint32_t value = (uint32_t)arguments[1];
	TRY(load(run, arguments[0], &found, sizeof(found)));
	const bool is_met[] = {
		[CU_STREAM_WAIT_VALUE_GEQ] = (int32_t)(found - value) >= 0,
		[CU_STREAM_WAIT_VALUE_EQ] = found == value,
		[CU_STREAM_WAIT_VALUE_AND] = (found & value) != 0,
		[CU_STREAM_WAIT_VALUE_NOR] = ~(found | value) != 0,
	};
	return is_met[arguments[2]] ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

static CUresult
spin(const struct run *run, const uint64_t *arguments)
{
	uint64_t test[] = {arguments[0], arguments[1], CU_STREAM_WAIT_VALUE_EQ};
	return wait_for_value(run, test);
}

static const struct test_kernel test_kernels[] = {
	{SIMGPU_WRITE, 3, write_pattern}, {SIMGPU_ADD, 3, add},
	{SIMGPU_CHECKSUM, 3, checksum},   {SIMGPU_FOLLOW, 3, follow},
	{SIMGPU_SPIN, 2, spin},           {SIMGPU_COPY, 3, copy},
};

static const struct test_kernel value_wait = {"cuStreamWaitValue32", 3,
					      wait_for_value};

static struct launch *
allocate(const char *name, const struct test_kernel *test, size_t capacity)
{
	struct launch *launch =
		must_calloc(1, sizeof(*launch) + capacity * sizeof(uint64_t));
	launch->references = 1;
	launch->test = test;
	memcpy(launch->name, name, strnlen(name, sizeof(launch->name) - 1));
	return launch;
}

/* A stand-in's word that is no device address is taken for a number. */
static void
add_word(struct launch *launch, const void *argument, size_t index)
{
	uint64_t word;
	memcpy(&word, (const char *)argument + index * sizeof(word),
	       sizeof(word));
	if (launch->test || region_at(word) || vmm_is_reserved(word))
		launch->words[launch->count++] = word;
}

static CUresult
read_extra(void **extra, const void **buffer, size_t *words)
{
	*buffer = NULL;
	*words = 0;
	for (; extra && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
		if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER)
			*buffer = extra[1];
		else if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[1])
			*words = *(const size_t *)extra[1] / sizeof(uint64_t);
		else
			return CUDA_ERROR_INVALID_VALUE;
	}
	return *words && !*buffer ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult
launch_new(const struct kernel *kernel, void **arguments, void **extra,
	   struct launch **made)
{
	const struct test_kernel *test = NULL;
	for (size_t i = 0; i < LENGTH(test_kernels); i++) {
		if (strcmp(kernel->name, test_kernels[i].name) == 0)
			test = &test_kernels[i];
	}
	const struct signature *signature = kernel->signature;
	size_t count = test ? test->argument_count : signature->count;
	const void *buffer;
	size_t words;
	TRY(read_extra(extra, &buffer, &words));
	if (arguments ? extra != NULL : words < count)
		return CUDA_ERROR_INVALID_VALUE;

	/* A buffer has no positions, so each of its words counts. */
	if (!arguments && !test)
		count = words;
	*made = allocate(kernel->name, test, count);
	for (size_t i = 0; i < count; i++) {
		if (!arguments)
			add_word(*made, buffer, i);
		else if (test)
			add_word(*made, arguments[i], 0);
		else
			add_word(*made,
				 arguments[signature->places[i].position],
				 signature->places[i].word);
	}
	return CUDA_SUCCESS;
}

struct launch *
launch_new_wait(uint64_t address, uint32_t value, unsigned comparison)
{
	const uint64_t words[] = {address, value, comparison};
	struct launch *launch =
		allocate(value_wait.name, &value_wait, LENGTH(words));
	for (size_t i = 0; i < LENGTH(words); i++)
		add_word(launch, words, i);
	return launch;
}

void
launch_release(struct launch *launch)
{
	if (--launch->references == 0)
		free(launch);
}

/* It reads no byte, since the job may be writing a host buffer meanwhile. */
static CUresult
touch(const struct run *run, bool running)
{
	uint8_t unused;
	for (size_t i = 0; i < run->launch->count; i++) {
		struct transfer transfer =
			describe(run, run->launch->words[i], &unused, 1, false);
		transfer.moves_nothing = true;
		TRY(running ? transfer_run(&transfer, run->context)
			    : transfer_check(&transfer, run->context));
	}
	return CUDA_SUCCESS;
}

CUresult
launch_check(const struct launch *launch, struct context *context)
{
	return launch->test ? CUDA_SUCCESS
			    : touch(&(struct run){launch, context, 0}, false);
}

bool
launch_run(const struct launch *launch, struct context *context,
	   uint64_t queued_id)
{
	struct run run = {launch, context, queued_id};
	CUresult result = launch->test ? launch->test->body(&run, launch->words)
				       : touch(&run, true);
	return result != CUDA_ERROR_NOT_READY;
}

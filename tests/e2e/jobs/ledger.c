/* Jobs whose ledger or context size is disturbed. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "job.h"
#include "lib/driver/nvml.h"

#define CLOSE_RANGE_CALL 436
#define HIGH_DESCRIPTOR 512
#define DESCRIPTOR_LIMIT 1024
#define LOOK_COUNT 20000

/* As on an old kernel, and with "both" in a container on one. */
static void
refuse_own_tables(const char *which)
{
	if (!*which)
		return;
	unsigned other =
		strcmp(which, "both") == 0 ? SYS_unshare : CLOSE_RANGE_CALL;
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, CLOSE_RANGE_CALL, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, other, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
	};
	struct sock_fprog program = {sizeof(rules) / sizeof(*rules), rules};
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L));
	OK(prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &program));
}

/* Whether it is the ledger, the bell or the folder of the claims. */
static bool
is_shared_file(int descriptor)
{
	char link[64];
	char path[4096] = "";
	struct stat status;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", descriptor);
	return readlink(link, path, sizeof(path) - 1) > 0 &&
	       (strstr(path, ".ledger1") || strstr(path, "/bell") ||
		(descriptor >= HIGH_DESCRIPTOR && stat(link, &status) == 0 &&
		 S_ISDIR(status.st_mode)));
}

/* The argument says what the kernel refuses. The group has 1 GiB. */
JOB(take_over_the_ledgers_descriptors)
{
	refuse_own_tables(job_argument);
	int pipe_ends[2];
	OK(pipe(pipe_ends));
	job_malloc(600 * MIB);
	/* No thread of ours has a copy that keeps the pipe open. */
	OK(close(pipe_ends[1]));
	EQUAL(read(pipe_ends[0], &(char){0}, 1), 0);

	int own = open("own", O_RDWR | O_CREAT, 0600);
	/* None is opened for a moment either, where the next one would be. */
	int next = dup(own);
	OK(close(next));
	for (int i = 0; i < LOOK_COUNT; i++)
		CHECK(!is_shared_file(next));

	bool is_taken[DESCRIPTOR_LIMIT] = {0};
	int taken_count = 0;
	for (int i = 3; i < DESCRIPTOR_LIMIT; i++) {
		is_taken[i] = is_shared_file(i) && dup2(own, i) == i;
		taken_count += is_taken[i];
	}
	EQUAL(taken_count > 0, strcmp(job_argument, "both") == 0);
	job_malloc(100 * MIB);
	job_rendezvous("taken");

	struct flock any = {.l_type = F_WRLCK};
	OK(fcntl(open("own", O_RDWR), F_OFD_GETLK, &any));
	EQUAL(any.l_type, F_UNLCK);
	for (int i = 3; i < DESCRIPTOR_LIMIT; i++)
		CHECK(!is_taken[i] || lseek(i, 0, SEEK_END) == 0);
}

static void *
nvml_function(const char *name)
{
	void *function = dlsym(dlopen(NVML_SONAME, RTLD_NOW), name);
	CHECK(function);
	return function;
}

static atomic_int observed_count;

static void
observe_nvml(void (*observe)(struct nvml_process *row))
{
	void (*set)(__typeof__(observe)) = nvml_function("simgpu_nvml_observe");
	set(observe);
}

static uint64_t
free_mib(void)
{
	size_t free_bytes;
	size_t total_bytes;
	OK(cudaMemGetInfo(&free_bytes, &total_bytes));
	return free_bytes / MIB;
}

/* The background thread waits here until the job has had its turn. */
static atomic_bool is_jobs_turn;
static atomic_bool is_over;

static void
let_the_job_act(struct nvml_process *row)
{
	if (row)
		return;
	is_jobs_turn = true;
	while (is_jobs_turn && !is_over)
		job_sleep_ms(1);
}

/* The argument is the route. The context has 100 MiB of the cap's 1000. */
JOB(a_block_lives_only_while_nvml_answers)
{
	bool is_ordered = strcmp(job_argument, "ordered") == 0;
	OK(cudaFree(job_malloc(2 * MIB)));
	observe_nvml(let_the_job_act);
	for (int query = 0; query < 3; query++) {
		EVENTUALLY(is_jobs_turn);
		EQUAL(free_mib(), 900);
		void *block = is_ordered ? job_malloc_on(512 * MIB, NULL)
					 : job_malloc(512 * MIB);
		is_jobs_turn = false;
		EVENTUALLY(is_jobs_turn);
		OK(is_ordered ? cudaFreeAsync(block, NULL) : cudaFree(block));
		OK(cudaDeviceSynchronize());
		is_jobs_turn = false;
	}
	is_over = true;
}

static void
allocate_during_each_answer(struct nvml_process *row)
{
	if (row)
		return;
	observed_count++;
	let_the_job_act(row);
}

/* No answer is exact, and yet a module's memory is charged. */
JOB(load_a_module_and_never_rest)
{
	OK(cudaFree(job_malloc(2 * MIB)));
	observe_nvml(allocate_during_each_answer);
	EVENTUALLY(is_jobs_turn);
	for (int i = 0; i < 50; i++) {
		CUmodule module;
		OK(cuModuleLoadData(&module, ".version 8.0"));
	}
	while (free_mib() > 850) {
		EVENTUALLY(is_jobs_turn);
		CHECK(observed_count < 20);
		OK(cudaFree(job_malloc(2 * MIB)));
		is_jobs_turn = false;
	}
	is_over = true;
}

static void
show_a_namesake(struct nvml_process *row)
{
	if (row)
		row->pid = (unsigned)getpid();
}

static void
show_only_a_namesake(struct nvml_process *row)
{
	if (row)
		row->pid =
			row->pid == (unsigned)getpid() ? 0 : (unsigned)getpid();
}

static void
show_zero(struct nvml_process *row)
{
	if (row)
		row->used_bytes = 0;
}

static void
show_unknown(struct nvml_process *row)
{
	if (row)
		row->used_bytes = ~0ull;
}

/* The argument is what NVML shows. It prints the MiB that are left to it. */
JOB(start_with_a_misleading_nvml)
{
	static const struct {
		const char *name;
		void (*show)(struct nvml_process *row);
	} views[] = {{"namesake", show_a_namesake},
		     {"only a namesake", show_only_a_namesake},
		     {"zero", show_zero},
		     {"unknown", show_unknown}};
	for (size_t i = 0; i < sizeof(views) / sizeof(*views); i++)
		if (strcmp(job_argument, views[i].name) == 0)
			observe_nvml(views[i].show);
	printf("%d\n", (int)free_mib());
	job_malloc(2 * MIB);
}

/* The context has 100 MiB of the cap's 1000. */
JOB(start_on_a_mig_instance)
{
	void (*name_instances)(void) =
		nvml_function("simgpu_nvml_name_instances");
	int (*start)(void) = nvml_function("nvmlInit_v2");
	int (*find)(unsigned, void **) =
		nvml_function("nvmlDeviceGetHandleByIndex_v2");
	int (*ask)(void *, void *) = nvml_function("nvmlDeviceGetMemoryInfo");
	name_instances();
	job_malloc(200 * MIB);
	EQUAL(free_mib(), 700);

	void *card;
	struct nvml_memory memory;
	OK(start());
	OK(find(0, &card));
	OK(ask(card, &memory));
	EQUAL(memory.total_bytes, 1000 * MIB);
	EQUAL(memory.used_bytes, 300 * MIB);
}

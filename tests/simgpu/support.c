#include "support.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define HANG_SECONDS 100

static FILE *diverted;
static int real_stderr;

pid_t
spawn(void (*body)(void))
{
	fflush(NULL);
	pid_t child = fork();
	assert_true(child >= 0);
	if (child)
		return child;
	/* Otherwise a failure would go on to the parent's next test. */
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	setvbuf(stdout, NULL, _IONBF, 0);
	alarm(HANG_SECONDS);
	body();
	exit(0);
}

void
join(pid_t child)
{
	int status;
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

void
run_isolated(void **body)
{
	unsetenv("CUDA_VISIBLE_DEVICES");
	for (size_t i = 0; environ[i];) {
		char name[64];
		if (strncmp(environ[i], "SIMGPU_", strlen("SIMGPU_")) == 0 &&
		    sscanf(environ[i], "%63[^=]=", name) == 1 && getenv(name))
			unsetenv(name);
		else
			i++;
	}
	join(spawn((void (*)(void)) * body));
}

CUcontext
enter(int device)
{
	CUcontext context;
	OK(cuDevicePrimaryCtxRetain(&context, device));
	OK(cuCtxSetCurrent(context));
	return context;
}

CUcontext
start(const char *cards)
{
	setenv("SIMGPU_CARDS", cards, 1);
	OK(cuInit(0));
	return enter(0);
}

CUresult
create_context(CUcontext *context)
{
#if CUDA_VERSION >= 13000
	return cuCtxCreate(context, NULL, 0, 0);
#else
	return cuCtxCreate(context, 0, 0);
#endif
}

CUcontext
new_context(void)
{
	CUcontext context;
	OK(create_context(&context));
	return context;
}

CUdeviceptr
allocate(size_t size)
{
	CUdeviceptr address;
	OK(cuMemAlloc(&address, size));
	return address;
}

CUstream
new_stream(unsigned flags, enum simgpu_pace pace)
{
	CUstream stream;
	OK(cuStreamCreate(&stream, flags));
	OK(simgpu_set_pace(stream, pace));
	return stream;
}

CUevent
record(CUstream stream)
{
	CUevent event;
	OK(cuEventCreate(&event, 0));
	OK(cuEventRecord(event, stream));
	return event;
}

CUfunction
kernel(const char *name)
{
	CUmodule module;
	CUfunction function;
	OK(cuModuleLoadData(&module, ""));
	OK(cuModuleGetFunction(&function, module, name));
	return function;
}

CUresult
launch(CUfunction function, CUstream stream, uint64_t first, uint64_t second,
       uint64_t third)
{
	void *arguments[] = {&first, &second, &third};
	return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments,
			      NULL);
}

int
peek(CUdeviceptr address)
{
	unsigned char byte;
	OK(cuMemcpyDtoH(&byte, address, 1));
	return byte;
}

CUmemAllocationProp
properties_for(int device)
{
	return (CUmemAllocationProp){
		.type = CU_MEM_ALLOCATION_TYPE_PINNED,
		.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
	};
}

CUmemGenericAllocationHandle
create(size_t size)
{
	CUmemAllocationProp properties = properties_for(0);
	CUmemGenericAllocationHandle handle;
	OK(cuMemCreate(&handle, size, &properties, 0));
	return handle;
}

CUdeviceptr
reserve(size_t size)
{
	CUdeviceptr address;
	OK(cuMemAddressReserve(&address, size, 0, 0, 0));
	return address;
}

CUresult
grant(CUdeviceptr address, size_t size, int device, CUmemAccess_flags flags)
{
	CUmemAccessDesc access = {properties_for(device).location, flags};
	return cuMemSetAccess(address, size, &access, 1);
}

void
map(CUdeviceptr address, size_t size, CUmemGenericAllocationHandle handle)
{
	OK(cuMemMap(address, size, 0, handle, 0));
	OK(grant(address, size, 0, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
}

void
watch_stderr(void)
{
	diverted = tmpfile();
	assert_non_null(diverted);
	real_stderr = dup(STDERR_FILENO);
	dup2(fileno(diverted), STDERR_FILENO);
}

void
assert_stderr_has(const char *text)
{
	char written[1024] = "";
	dup2(real_stderr, STDERR_FILENO);
	close(real_stderr);
	assert_true(pread(fileno(diverted), written, sizeof(written) - 1, 0) >=
		    0);
	fclose(diverted);
	if (!strstr(written, text))
		fail_msg("stderr has \"%s\", without \"%s\"", written, text);
}

/* Cards and memory that several processes share. */
#include "support.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define PARENT 0
#define CHILD 1
#define RACERS 8

static char folder[] = "/tmp/simgpu-state-XXXXXX";
static int channel[2];

static void
share_cards(void)
{
	assert_non_null(mkdtemp(folder));
	setenv("SIMGPU_STATE", folder, 1);
}

static void
remove_state(void)
{
	char path[64];
	snprintf(path, sizeof(path), "%s/simgpu-cards", folder);
	OK(unlink(path));
	OK(rmdir(folder));
}

static void
open_channel(void)
{
	OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel));
}

static void
send_from(int side, const void *data, size_t size)
{
	assert_int_equal(write(channel[side], data, size), size);
}

static void
receive_at(int side, void *data, size_t size)
{
	assert_int_equal(read(channel[side], data, size), size);
}

static void
fill_card_and_pause(void)
{
	start("1G");
	CUdeviceptr address;
	size_t taken = 0;
	while (cuMemAlloc(&address, PAGE) == CUDA_SUCCESS)
		taken += PAGE;
	send_from(CHILD, &taken, sizeof(taken));
	pause();
}

static void
racers_share_a_card_until_killed(void)
{
	share_cards();
	open_channel();
	pid_t racers[RACERS];
	size_t total = 0;
	for (int i = 0; i < RACERS; i++)
		racers[i] = spawn(fill_card_and_pause);
	for (int i = 0; i < RACERS; i++) {
		size_t taken;
		receive_at(PARENT, &taken, sizeof(taken));
		total += taken;
	}
	start("1G");
	assert_in_range(total, GIB - RACERS * PAGE, GIB);
	assert_int_equal(simgpu_used_bytes(0), total);
	CUdeviceptr address;
	FAILS(cuMemAlloc(&address, GIB), OUT_OF_MEMORY);

	for (int i = 0; i < RACERS; i++) {
		OK(kill(racers[i], SIGKILL));
		assert_int_equal(waitpid(racers[i], NULL, 0), racers[i]);
	}
	allocate(GIB);
	assert_int_equal(simgpu_peak_used_bytes(0), GIB);
	remove_state();
}

static void
start_one_card(void)
{
	start("1G");
}

static void
processes_must_agree_on_the_cards(void)
{
	share_cards();
	join(spawn(start_one_card));
	setenv("SIMGPU_CARDS", "2G", 1);
	watch_stderr();
	CUresult result = cuInit(0);
	assert_stderr_has("other cards");
	FAILS(result, INVALID_VALUE);
	remove_state();
}

static void
open_and_answer(void)
{
	start("1G");
	CUipcMemHandle handle;
	CUdeviceptr address;
	CUdeviceptr again;
	receive_at(CHILD, &handle, sizeof(handle));
	OK(cuIpcOpenMemHandle(&address, handle, 0));
	OK(cuIpcOpenMemHandle(&again, handle, 0));
	assert_int_equal(again, address);
	assert_int_equal(peek(address), 'p');
	OK(cuMemcpyHtoD(address + 1, "c", 1));
	FAILS(cuMemFree(address), INVALID_VALUE);
	OK(cuIpcCloseMemHandle(address));
	OK(cuIpcCloseMemHandle(address));
	FAILS(cuIpcCloseMemHandle(address), INVALID_VALUE);
	handle.reserved[33] ^= 1;
	FAILS(cuIpcOpenMemHandle(&address, handle, 0), INVALID_VALUE);

	receive_at(CHILD, &handle, sizeof(handle));
	FAILS(cuIpcOpenMemHandle(&address, handle, 0), INVALID_HANDLE);
}

static void
ipc_shares_the_whole_block(void)
{
	open_channel();
	pid_t child = spawn(open_and_answer);
	start("1G");
	CUipcMemHandle handle;
	CUipcMemHandle stale;
	allocate(512);
	CUdeviceptr block = allocate(4096);
	OK(cuMemcpyHtoD(block, "p", 1));
	OK(cuIpcGetMemHandle(&handle, block + 1000));
	send_from(PARENT, &handle, sizeof(handle));
	CUdeviceptr freed = allocate(PAGE);
	OK(cuIpcGetMemHandle(&stale, freed));
	OK(cuMemFree(freed));
	send_from(PARENT, &stale, sizeof(stale));
	join(child);
	assert_int_equal(peek(block + 1), 'c');
	FAILS(cuIpcOpenMemHandle(&block, handle, 0), INVALID_CONTEXT);
}

static void
ipc_refuses_other_memory(void)
{
	start("1G");
	CUipcMemHandle handle;
	CUdeviceptr address = reserve(PAGE);
	map(address, PAGE, create(PAGE));
	FAILS(cuIpcGetMemHandle(&handle, address), INVALID_VALUE);
	OK(cuMemAllocAsync(&address, PAGE, NULL));
	FAILS(cuIpcGetMemHandle(&handle, address), INVALID_VALUE);
	memset(&handle, 0, sizeof(handle));
	FAILS(cuIpcOpenMemHandle(&address, handle, 0), INVALID_VALUE);
}

#define INTERPROCESS (CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING)

struct offer {
	CUipcMemHandle block;
	CUipcEventHandle event;
};

/* Its write stays queued until it is told to go on. */
static void
offer_a_pending_write(void)
{
	start("1G");
	struct offer offer;
	CUevent event;
	CUdeviceptr block = allocate(PAGE);
	CUstream stream = new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_STALLED);
	OK(cuEventCreate(&event, INTERPROCESS));
	OK(cuIpcGetMemHandle(&offer.block, block));
	OK(cuIpcGetEventHandle(&offer.event, event));
	OK(cuMemsetD8Async(block, 'w', 1, stream));
	OK(cuEventRecord(event, stream));
	send_from(CHILD, &offer, sizeof(offer));

	char word;
	receive_at(CHILD, &word, 1);
	OK(simgpu_set_pace(stream, SIMGPU_LAZY));
	receive_at(CHILD, &word, 1);
}

static pid_t
accept_offer(CUdeviceptr *block, CUevent *event)
{
	open_channel();
	pid_t child = spawn(offer_a_pending_write);
	start("1G");
	struct offer offer;
	receive_at(PARENT, &offer, sizeof(offer));
	OK(cuIpcOpenMemHandle(block, offer.block, 0));
	OK(cuIpcOpenEventHandle(event, offer.event));
	FAILS(cuEventQuery(*event), NOT_READY);
	return child;
}

static void
an_ipc_event_orders_two_processes(void)
{
	CUdeviceptr block;
	CUevent event;
	pid_t child = accept_offer(&block, &event);
	CUdeviceptr copy = allocate(1);
	CUstream stream = new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_LAZY);
	OK(cuStreamWaitEvent(stream, event, 0));
	OK(cuMemcpyDtoDAsync(copy, block, 1, stream));
	FAILS(cuStreamQuery(stream), NOT_READY);
	send_from(PARENT, "g", 1);
	OK(cuStreamSynchronize(stream));
	OK(cuEventQuery(event));
	assert_int_equal(peek(copy), 'w');
	send_from(PARENT, "g", 1);
	join(child);
}

static void
a_wait_for_an_ipc_event_ends_with_its_recorder(void)
{
	CUdeviceptr block;
	CUevent event;
	pid_t child = accept_offer(&block, &event);
	OK(kill(child, SIGKILL));
	OK(cuEventSynchronize(event));
	assert_int_not_equal(peek(block), 'w');
	assert_int_equal(waitpid(child, NULL, 0), child);
}

static void
ipc_refuses_other_events(void)
{
	start("1G");
	CUevent event;
	CUipcEventHandle handle;
	FAILS(cuEventCreate(&event, CU_EVENT_INTERPROCESS), INVALID_VALUE);
	FAILS(cuIpcGetEventHandle(&handle, record(NULL)), INVALID_HANDLE);
	OK(cuEventCreate(&event, INTERPROCESS));
	OK(cuIpcGetEventHandle(&handle, event));
	FAILS(cuIpcOpenEventHandle(&event, handle), INVALID_CONTEXT);
	handle.reserved[1] ^= 1;
	FAILS(cuIpcOpenEventHandle(&event, handle), INVALID_VALUE);
}

static void
an_export_keeps_its_memory_alive(void)
{
	const CUmemAllocationHandleType type =
		CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
	start("1G");
	int file;
	CUmemGenericAllocationHandle handle = create(PAGE);
	FAILS(cuMemExportToShareableHandle(&file, handle, type, 0),
	      INVALID_VALUE);
	OK(cuMemRelease(handle));

	CUmemAllocationProp properties = properties_for(0);
	properties.requestedHandleTypes = type;
	OK(cuMemCreate(&handle, PAGE, &properties, 0));
	CUdeviceptr address = reserve(PAGE);
	map(address, PAGE, handle);
	OK(cuMemcpyHtoD(address, "e", 1));
	OK(cuMemExportToShareableHandle(&file, handle, type, 0));
	OK(cuMemUnmap(address, PAGE));
	OK(cuMemRelease(handle));
	assert_int_equal(simgpu_used_bytes(0), PAGE);

	OK(cuMemImportFromShareableHandle(&handle, (void *)(intptr_t)file,
					  type));
	OK(close(file));
	map(address, PAGE, handle);
	OK(cuMemRelease(handle));
	assert_int_equal(peek(address), 'e');
	assert_int_equal(simgpu_used_bytes(0), PAGE);
	OK(cuMemUnmap(address, PAGE));
	assert_int_equal(simgpu_used_bytes(0), 0);
	FAILS(cuMemImportFromShareableHandle(&handle, (void *)(intptr_t)file,
					     type),
	      INVALID_VALUE);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		ISOLATED(racers_share_a_card_until_killed),
		ISOLATED(processes_must_agree_on_the_cards),
		ISOLATED(ipc_shares_the_whole_block),
		ISOLATED(ipc_refuses_other_memory),
		ISOLATED(an_ipc_event_orders_two_processes),
		ISOLATED(a_wait_for_an_ipc_event_ends_with_its_recorder),
		ISOLATED(ipc_refuses_other_events),
		ISOLATED(an_export_keeps_its_memory_alive),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

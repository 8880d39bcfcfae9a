#include "ipc/server.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/lock.h"
#include "base/message.h"
#include "common/background_lock.h"
#include "common/thread.h"
#include "ipc/protocol.h"

/* The pause after a shortage of descriptors or memory. */
#define RETRY_US 10000

struct lease {
	struct hash_link link; /* In reader.leases, by the reader's name. */
	struct token token;
	struct pool *pool;
	struct pool_pin *pin;
};

struct reader {
	struct list link;
	struct channel channel;
	struct hash leases;
};

static struct mutex start_lock = MUTEX(LOCK_TABLE);

/* The name is 0 until the thread runs. The rest is constant from then on. */
static _Atomic uint64_t name;
static uint64_t secret;
static struct pool *(*find_pool)(int device);

/* The thread's own. `watched` has the listener, and then each reader. */
static struct channel listener;
static struct list readers = {&readers, &readers};
static size_t reader_count;
static struct pollfd *watched;

static void
end_lease(struct hash_link *link, void *reader)
{
	struct lease *lease = CONTAINER_OF(link, struct lease, link);
	hash_remove(&((struct reader *)reader)->leases, link);
	pool_unpin(lease->pool, lease->pin);
	free(lease);
}

static CUresult
begin_lease(struct reader *reader, const struct ipc_request *request)
{
	const struct token *token = &request->token;
	struct pool *pool = find_pool(token->device);
	struct pool_block block;
	if (token->secret != secret || !pool ||
	    pool_find(pool, token->address, &block) != CUDA_SUCCESS ||
	    block.is_segment || block.size_bytes != token->size_bytes)
		return CUDA_ERROR_INVALID_HANDLE;

	struct lease *lease = malloc(sizeof(*lease));
	if (!lease)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*lease = (struct lease){.token = *token, .pool = pool};
	CUresult result =
		pool_pin(pool, token->address, token->serial, &lease->pin);
	if (result == CUDA_SUCCESS) {
		hash_insert(&reader->leases, &lease->link, request->lease_id);
		return CUDA_SUCCESS;
	}
	free(lease);
	return result == CUDA_ERROR_INVALID_VALUE ? CUDA_ERROR_INVALID_HANDLE
						  : result;
}

static CUresult
export_pages(struct pool *pool, uint64_t from, struct ipc_reply *reply,
	     struct channel_files *files)
{
	while (from < reply->end && files->count < CHANNEL_MAX_FILES) {
		struct pool_extent extent;
		CUresult result = pool_extent_at(pool, from, &extent);
		if (result == CUDA_SUCCESS)
			result = driver.mem_export(
				&files->files[files->count], extent.handle,
				CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
		if (result != CUDA_SUCCESS)
			return result;
		reply->file_bytes[files->count++] = extent.size_bytes;
		from = extent.start + extent.size_bytes;
	}
	return CUDA_SUCCESS;
}

static CUresult
describe(const struct lease *lease, uint64_t from, struct ipc_reply *reply,
	 struct channel_files *files)
{
	/* A pin dies with its context, and the address may be another's. */
	const struct token *token = &lease->token;
	struct pool_block block;
	struct pool_extent first;
	struct pool_extent last;
	if (pool_find(lease->pool, token->address, &block) != CUDA_SUCCESS ||
	    block.serial != token->serial || from < token->address ||
	    pool_extent_at(lease->pool, token->address, &first) ||
	    pool_extent_at(lease->pool, token->address + token->size_bytes - 1,
			   &last))
		return CUDA_ERROR_INVALID_HANDLE;
	reply->start = first.start;
	reply->end = last.start + last.size_bytes;

	return CONTEXT_CALL(
		pool_context(lease->pool),
		first.handle
			? export_pages(lease->pool, from, reply, files)
			: driver.ipc_get_handle(&reply->chunk, first.start));
}

static CUresult
handle_request(struct reader *reader, const struct ipc_request *request,
	       struct ipc_reply *reply, struct channel_files *files)
{
	/* A reader is waiting, so an idle pass has to give way. */
	background_interruptions++;
	bool has_begun = background_begin_on(request->token.device);
	background_interruptions--;
	if (!has_begun)
		return CUDA_ERROR_INVALID_HANDLE;
	CUresult result = request->kind == IPC_OPEN
				  ? begin_lease(reader, request)
				  : CUDA_SUCCESS;
	struct hash_link *link = hash_find(&reader->leases, request->lease_id);
	if (result == CUDA_SUCCESS)
		result = link ? describe(CONTAINER_OF(link, struct lease, link),
					 request->from, reply, files)
			      : CUDA_ERROR_INVALID_HANDLE;
	background_end();
	return result;
}

/* Returns false once the reader has gone. */
static bool
serve(struct reader *reader)
{
	struct ipc_request request;
	int error = channel_receive(&reader->channel, &request, sizeof(request),
				    NULL);
	if (error)
		return error == EAGAIN;
	if (request.kind == IPC_CLOSE) {
		struct hash_link *link =
			hash_find(&reader->leases, request.lease_id);
		if (link)
			end_lease(link, reader);
		return true;
	}

	struct ipc_reply reply = {.sequence = request.sequence};
	struct channel_files files = {0};
	reply.result = handle_request(reader, &request, &reply, &files);
	/* A reader that gets no answer still has its other blocks open. */
	if (channel_send(&reader->channel, &reply, sizeof(reply), &files)) {
		reply.result = CUDA_ERROR_OPERATING_SYSTEM;
		channel_send(&reader->channel, &reply, sizeof(reply), NULL);
	}
	channel_close_files(&files);
	return true;
}

static void
drop_reader(struct reader *reader)
{
	hash_for_each(&reader->leases, end_lease, reader);
	hash_clear(&reader->leases);
	channel_close(&reader->channel);
	list_remove(&reader->link);
	reader_count--;
	free(reader);
}

static void
admit_reader(void)
{
	struct pollfd *larger =
		realloc(watched, (reader_count + 2) * sizeof(*watched));
	if (larger)
		watched = larger;
	struct reader *reader = larger ? calloc(1, sizeof(*reader)) : NULL;
	int error =
		reader ? channel_accept(&reader->channel, &listener) : ENOMEM;
	if (!error) {
		list_append(&readers, &reader->link);
		reader_count++;
		return;
	}
	free(reader);
	if (error == EACCES)
		WARN_ONCE(
			"a process of another user was refused a block by IPC");
	else
		clock_sleep_us(RETRY_US);
}

/* For a job that closes descriptors which it did not open. */
static void
restore_listener(void)
{
	if (channel_is_intact(&listener))
		return;
	channel_close(&listener);
	while (channel_listen(&listener, name) != 0)
		clock_sleep_us(RETRY_US);
}

static void
wait_and_serve(void)
{
	size_t count = 0;
	watched[count++] = (struct pollfd){listener.file, POLLIN, 0};
	LIST_FOR_EACH (link, &readers)
		watched[count++] = (struct pollfd){
			CONTAINER_OF(link, struct reader, link)->channel.file,
			POLLIN, 0};
	if (poll(watched, count, -1) < 0) {
		clock_sleep_us(RETRY_US);
		return;
	}

	count = 1;
	LIST_FOR_EACH (link, &readers) {
		struct reader *reader = CONTAINER_OF(link, struct reader, link);
		if (watched[count++].revents && !serve(reader))
			drop_reader(reader);
	}
	restore_listener();
	if (watched[0].revents)
		admit_reader();
}

static void *
run(void *unused)
{
	(void)unused;
	pthread_setname_np(pthread_self(), "vrampool-ipc");
	for (;;)
		wait_and_serve();
	return NULL;
}

static int
start_locked(struct pool *(*find)(int device))
{
	uint64_t random[2];
	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		return errno;
	if (!watched && !(watched = malloc(sizeof(*watched))))
		return ENOMEM;
	int error = channel_listen(&listener, random[0] | 1);
	if (error)
		return error;

	find_pool = find;
	secret = random[1];
	name = random[0] | 1;
	error = thread_spawn(run);
	if (error) {
		name = 0;
		channel_close(&listener);
	}
	return error;
}

CUresult
server_make_handle(struct pool *(*find)(int device), int device,
		   const struct pool_block *block, CUipcMemHandle *handle)
{
	/* Starting has cancellation points, and the driver's call has none. */
	int cancel_state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	mutex_lock(&start_lock);
	int error = name ? 0 : start_locked(find);
	mutex_unlock(&start_lock);
	pthread_setcancelstate(cancel_state, NULL);
	if (error) {
		WARN_ONCE(
			"cannot serve pooled blocks by IPC (%s); POOL_BACKING=none needs no socket",
			strerror(error));
		return error == ENOMEM ? CUDA_ERROR_OUT_OF_MEMORY
				       : CUDA_ERROR_OPERATING_SYSTEM;
	}

	token_encode(&(struct token){.server = name,
				     .secret = secret,
				     .address = block->address,
				     .size_bytes = block->size_bytes,
				     .serial = block->serial,
				     .device = device,
				     .version = TOKEN_VERSION},
		     handle);
	return CUDA_SUCCESS;
}

bool
server_is_own(uint64_t server)
{
	return server == name;
}

bool
server_can_export(int device, const struct pool_block *block)
{
	return !block->is_ordered &&
	       (block->arena == ARENA_DRIVER ||
		driver_attribute(
			device,
			CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED));
}

/*
 * A code object or a string can be freed, and another made at its address. So
 * both caches here go by a digest of the contents, and never by an address.
 * That also leaves them without a lock.
 */
#include "frameworks/python_stack.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/elf.h"
#include "frameworks/gil.h"
#include "frameworks/python_frames.h"
#include "frameworks/pytorch_allocator.h"

/* This bounds the cost of a tensor in a deep recursion. */
#define FRAME_LIMIT 1024

/* A slot has a value in its low bits, and a digest's other bits above them. */
#define VALUE_MASK UINT64_C(0xffff)
#define FILE_SLOTS 4096
#define PLACE_SLOTS 16384

/* The compiler names each file that it writes "c", a hash, and ".py". */
#define COMPILED_HASH_LENGTH 51

enum file_kind {
	FILE_USER = 1,
	FILE_PACKAGE,
	FILE_STANDARD,
	FILE_TORCH,
};

static _Atomic uint64_t file_slots[FILE_SLOTS];
static _Atomic uint64_t place_slots[PLACE_SLOTS];

static uint64_t
mix(uint64_t a, uint64_t b)
{
	__extension__ unsigned __int128 product =
		(unsigned __int128)(a ^ UINT64_C(0x9e3779b97f4a7c15)) *
		(b ^ UINT64_C(0xd1b54a32d192ed03));
	return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

static uint64_t
digest_bytes(uint64_t digest, const void *data, size_t size_bytes)
{
	const char *bytes = data;
	uint64_t words[2] = {0, 0};
	digest += size_bytes;
	if (size_bytes < sizeof(words)) {
		for (size_t i = 0; i < size_bytes; i++)
			words[i / 8] = words[i / 8] << 8 | (uint8_t)bytes[i];
		return mix(digest ^ words[0], words[1]);
	}
	const char *last = bytes + size_bytes - sizeof(words);
	for (; bytes < last; bytes += sizeof(words)) {
		memcpy(words, bytes, sizeof(words));
		digest = mix(digest ^ words[0], words[1]);
	}
	memcpy(words, last, sizeof(words));
	return mix(digest ^ words[0], words[1]);
}

static uint64_t
digest_text(uint64_t digest, struct python_text text)
{
	return digest_bytes(digest, text.data, text.length * text.width);
}

/* 0 if the slot holds another digest. */
static unsigned
slot_read(_Atomic uint64_t *slot, uint64_t digest)
{
	uint64_t value = atomic_load_explicit(slot, memory_order_acquire) ^
			 (digest & ~VALUE_MASK);
	return value <= VALUE_MASK ? (unsigned)value : 0;
}

static void
slot_write(_Atomic uint64_t *slot, uint64_t digest, unsigned value)
{
	atomic_store_explicit(slot, (digest & ~VALUE_MASK) | value,
			      memory_order_release);
}

static bool
starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* This finds a PyTorch that was built in place, or installed anywhere else. */
static bool
is_in_torch_folder(const char *path)
{
	char library[PATH_MAX];
	uintptr_t base;
	const void *symbol = elf_symbol("libc10.so", PYTORCH_REPORT_SYMBOL);
	if (!symbol || !elf_locate(symbol, library, sizeof(library), &base))
		return false;
	const char *end = strstr(library, "/torch/lib/libc10.so");
	return end && strncmp(path, library,
			      (size_t)(end - library) + strlen("/torch/")) == 0;
}

static bool
is_compiled_by_torch(const char *path)
{
	const char *name = strrchr(path, '/');
	return starts_with(path, "<eval_with_key>") ||
	       (name && name[1] == 'c' &&
		strspn(name + 2, "abcdefghijklmnopqrstuvwxyz234567") ==
			COMPILED_HASH_LENGTH);
}

static bool
is_standard(const char *path)
{
	char plain[32];
	char wide[32];
	int minor = python_frames_version();
	snprintf(plain, sizeof(plain), "/lib/python3.%d/", minor);
	snprintf(wide, sizeof(wide), "/lib64/python3.%d/", minor);
	return starts_with(path, "<frozen ") || strstr(path, plain) ||
	       strstr(path, wide);
}

__attribute__((noinline)) static enum file_kind
classify(struct python_text text)
{
	char path[PATH_MAX];
	python_text_copy(text, path, sizeof(path));
	if (strstr(path, "-packages/torch/") || is_compiled_by_torch(path) ||
	    is_in_torch_folder(path))
		return FILE_TORCH;
	if (strstr(path, "/site-packages/") || strstr(path, "/dist-packages/"))
		return FILE_PACKAGE;
	return is_standard(path) ? FILE_STANDARD : FILE_USER;
}

static enum file_kind
kind_of(const struct python_frame *frame, uint64_t path_digest)
{
	_Atomic uint64_t *slot = &file_slots[path_digest % FILE_SLOTS];
	enum file_kind kind = slot_read(slot, path_digest);
	if (!kind) {
		kind = classify(frame->path);
		slot_write(slot, path_digest, kind);
	}
	return kind;
}

__attribute__((noinline)) static const struct place *
look_up_place(const struct python_frame *frame, uint64_t path_digest,
	      const struct python_position *position)
{
	int line = python_line_of(position);
	if (line == 0)
		return NULL;
	char path[PLACE_PATH_BYTES];
	char function[PLACE_FUNCTION_BYTES];
	python_text_copy(frame->path, path, sizeof(path));
	python_text_copy(frame->function, function, sizeof(function));
	return places_add(mix(path_digest, (uint64_t)line), path, line,
			  function);
}

/* NULL if the frame is at no line. */
static const struct place *
place_of(const struct python_frame *frame, uint64_t path_digest)
{
	struct python_position position = python_frame_position(frame);
	uint64_t digest = digest_bytes(
		mix(path_digest, (uint64_t)position.first_line << 32 ^
					 (uint64_t)position.offset_bytes),
		position.table, position.table_bytes);
	_Atomic uint64_t *slot = &place_slots[digest % PLACE_SLOTS];
	unsigned id = slot_read(slot, digest);
	if (id)
		return places_get(id);
	const struct place *place =
		look_up_place(frame, path_digest, &position);
	if (place)
		slot_write(slot, digest, place->id);
	return place;
}

static inline bool
is_named(const struct python_frame *frame, const char *name)
{
	return frame->function.length == strlen(name) &&
	       memcmp(frame->function.data, name, strlen(name)) == 0;
}

/* A frame of the standard library serves only until there is a better one. */
struct search {
	struct python_stack stack;
	struct python_frame standard;
	struct python_text path;
	uint64_t path_digest;
	uint64_t point; /* A digest of where the frames so far are. */
};

static void
consider(struct search *search, const struct python_frame *frame)
{
	struct python_stack *stack = &search->stack;
	/* Both strings are alive, so here one address does mean one text. */
	if (frame->path.data != search->path.data) {
		search->path = frame->path;
		search->path_digest = digest_text(0, frame->path);
	}
	switch (kind_of(frame, search->path_digest)) {
	case FILE_USER:
		stack->user = place_of(frame, search->path_digest);
		break;
	case FILE_PACKAGE:
		if (!stack->library)
			stack->library = place_of(frame, search->path_digest);
		break;
	case FILE_STANDARD:
		if (!search->standard.raw)
			search->standard = *frame;
		break;
	case FILE_TORCH:
		stack->starts_backward |= is_named(frame, "_make_grads");
		break;
	}
}

static void
note_function(struct search *search, const struct python_frame *frame)
{
	struct python_stack *stack = &search->stack;
	/* Each call of a torch.nn.Module goes through this method. */
	bool is_module_call = is_named(frame, "_wrapped_call_impl");
	stack->is_in_model |= is_module_call || is_named(frame, "forward");
	stack->is_building |= is_named(frame, "__init__");
	search->point = mix(search->point + (uint64_t)frame->offset_bytes,
			    (uintptr_t)frame->code);
	if (is_module_call && !stack->model_point)
		stack->model_point =
			mix(search->point, python_frame_self(frame));
}

struct python_stack
python_stack_read(void)
{
	struct search search = {0};
	struct python_stack *stack = &search.stack;
	if (!gil_keep_frames())
		return *stack;
	struct python_frame frame = {0};
	for (int depth = 0; depth < FRAME_LIMIT && python_frames_next(&frame);
	     depth++) {
		if (!stack->user)
			consider(&search, &frame);
		stack->is_direct |= depth == 0 && stack->user;
		note_function(&search, &frame);
		if (stack->user && stack->model_point)
			break;
	}
	if (!stack->user && !stack->library && search.standard.raw)
		stack->library = place_of(&search.standard,
					  digest_text(0, search.standard.path));
	gil_release_frames();
	return *stack;
}

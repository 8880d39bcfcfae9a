/*
 * A tensor is reported under PyTorch's lock, mostly without the GIL. Taking the
 * GIL there would deadlock with a thread that holds it and frees a tensor. The
 * interpreter's calls for frames need the GIL, allocate, and can start the
 * collector. So this file only reads memory, which is safe for these reasons:
 *
 * - Only a thread itself changes its frames, and it is here. The exception is
 *   the interpreter's end, which gil_keep_frames() holds off.
 * - A running frame owns a reference to its code, and the code to its names and
 *   its line table. Those never change.
 * - Nothing is written, and no address is remembered.
 *
 * The interpreter tells where a code object's fields are. The rest is in a
 * table, which is checked against the thread's id and each object's type.
 */
#include "frameworks/python_frames.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "frameworks/python.h"

/* Offsets that are the same in every supported version. */
#define OBJECT_TYPE 8
#define OBJECT_LENGTH 16
#define TYPE_BASIC_SIZE 32
#define TYPE_MEMBERS 240
#define BYTES_DATA 32
#define STRING_STATE 32

/* From this owner on, a frame only marks an entry from C. */
#define OWNER_INTERPRETER 3

#define NONE (-1)

struct layout {
	int minor;
	/* In a thread's state, and in the record that may lie between. */
	int thread_id, top, top_inside;
	/* In a frame. */
	int previous, code, instruction, owner, locals;
	/* In a string. */
	int ascii_data, wide_data;
};

static const struct layout layouts[] = {
	{9, 176, 24, NONE, 24, 32, 104, NONE, 360, 48, 72},
	{10, 176, 24, NONE, 24, 32, 96, NONE, 352, 48, 72},
	{11, 152, 56, 8, 48, 32, 56, 69, 72, 48, 72},
	{12, 136, 56, 0, 8, 0, 56, 70, 72, 40, 56},
	{13, 152, 72, NONE, 8, 0, 56, 70, 72, 40, 56},
	{14, 152, 72, NONE, 8, 0, 56, 74, 80, 40, 56},
	{15, 176, 72, NONE, 8, 0, 56, 74, 80, 40, 56},
};

/* PyMemberDef */
struct member {
	const char *name;
	int type;
	ssize_t offset;
	int flags;
	const char *documentation;
};

/* These are set once. With no layout, nothing is read. */
static const struct layout *layout;
static struct {
	ssize_t path, function, first_line, table, instructions;
} code_offsets;

static atomic_bool has_failed;

#define READ(type, base, offset)                                               \
	({                                                                     \
		type value_read;                                               \
		memcpy(&value_read, (const char *)(base) + (offset),           \
		       sizeof(type));                                          \
		value_read;                                                    \
	})

static const char *
pointer_at(const void *base, ssize_t offset)
{
	return READ(const char *, base, offset);
}

static bool
is_a(const void *object, const void *type)
{
	return object && pointer_at(object, OBJECT_TYPE) == type;
}

static bool
give_up(const char *reason)
{
	const char *version = python.Py_GetVersion();
	if (!atomic_exchange(&has_failed, true))
		message(LEVEL_WARN,
			"POOL_STACKS names no lines, because vrampool cannot read the frames of Python %.*s: %s",
			(int)strcspn(version, " "), version, reason);
	return false;
}

static ssize_t
code_member(const char *name)
{
	const struct member *member =
		READ(const struct member *, python_types.code, TYPE_MEMBERS);
	for (; member && member->name; member++)
		if (strcmp(member->name, name) == 0)
			return member->offset;
	return 0;
}

static bool
find_code_offsets(int minor)
{
	code_offsets.path = code_member("co_filename");
	code_offsets.function = code_member("co_name");
	code_offsets.first_line = code_member("co_firstlineno");
	code_offsets.table =
		code_member(minor == 9 ? "co_lnotab" : "co_linetable");
	code_offsets.instructions =
		READ(ssize_t, python_types.code, TYPE_BASIC_SIZE);
	return code_offsets.path && code_offsets.function &&
	       code_offsets.first_line && code_offsets.table;
}

static void
choose_layout(void)
{
	char *rest;
	long major = strtol(python.Py_GetVersion(), &rest, 10);
	long minor = strtol(rest + (*rest == '.'), &rest, 10);
	rest += strspn(rest, ".0123456789");
	const struct layout *found = NULL;
	for (size_t i = 0; i < sizeof(layouts) / sizeof(*layouts); i++)
		if (major == 3 && layouts[i].minor == minor)
			found = &layouts[i];

	if (!found || *rest == 'a' || *rest == 'b')
		give_up("it knows only the releases from 3.9 to 3.15");
	else if (!is_a(python_types.code, python_types.type))
		give_up("it is a free-threaded build, or one that traces references");
	else if (!find_code_offsets(found->minor))
		give_up("its code objects are not as expected");
	else
		layout = found;
}

static const char *
innermost_frame(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, choose_layout);
	const void *thread =
		has_failed ? NULL : python.PyGILState_GetThisThreadState();
	if (!thread)
		return NULL;
	if (READ(unsigned long, thread, layout->thread_id) !=
	    (unsigned long)pthread_self()) {
		give_up("its threads are not as expected");
		return NULL;
	}
	const char *top = pointer_at(thread, layout->top);
	return top && layout->top_inside != NONE
		       ? pointer_at(top, layout->top_inside)
		       : top;
}

/* An object of exactly this type has its text inline, if it is compact. */
static bool
read_text(const char *string, struct python_text *text)
{
	if (!is_a(string, python_types.string))
		return false;
	unsigned state = READ(uint8_t, string, STRING_STATE);
	bool is_compact = state >> 5 & 1;
	bool is_ascii = state >> 6 & 1;
	text->data =
		string + (is_ascii ? layout->ascii_data : layout->wide_data);
	text->length = READ(size_t, string, OBJECT_LENGTH);
	text->width = state >> 2 & 7;
	return is_compact;
}

static int64_t
offset_of(const char *raw, const char *code)
{
	if (layout->minor >= 11)
		return pointer_at(raw, layout->instruction) -
		       (code + code_offsets.instructions);
	return (int64_t)READ(int, raw, layout->instruction) *
	       (layout->minor == 10 ? 2 : 1);
}

bool
python_frames_next(struct python_frame *frame)
{
	const char *raw = frame->raw ? pointer_at(frame->raw, layout->previous)
				     : innermost_frame();
	for (; raw; raw = pointer_at(raw, layout->previous)) {
		if (layout->owner != NONE &&
		    READ(uint8_t, raw, layout->owner) >= OWNER_INTERPRETER)
			continue;
		/* From 3.14 on, the low bits say how the reference is held. */
		const char *code = pointer_at(raw, layout->code);
		code -= (uintptr_t)code & 3;
		if (is_a(code, python_types.code) &&
		    read_text(pointer_at(code, code_offsets.path),
			      &frame->path) &&
		    read_text(pointer_at(code, code_offsets.function),
			      &frame->function)) {
			frame->raw = raw;
			frame->code = code;
			frame->offset_bytes = offset_of(raw, code);
			return true;
		}
	}
	return false;
}

struct python_position
python_frame_position(const struct python_frame *frame)
{
	const char *table = pointer_at(frame->code, code_offsets.table);
	struct python_position position = {
		.minor = layout->minor,
		.first_line = READ(int, frame->code, code_offsets.first_line),
		.offset_bytes = frame->offset_bytes,
	};
	if (is_a(table, python_types.bytes)) {
		position.table = (const uint8_t *)table + BYTES_DATA;
		position.table_bytes = READ(size_t, table, OBJECT_LENGTH);
	}
	return position;
}

uintptr_t
python_frame_self(const struct python_frame *frame)
{
	return READ(uintptr_t, frame->raw, layout->locals);
}

int
python_frames_version(void)
{
	return layout->minor;
}

/* Python keeps a path's stray bytes as U+DC80 to U+DCFF. */
static size_t
encode(struct python_text text, size_t index, char out[4])
{
	uint32_t point = text.width == 1 ? ((const uint8_t *)text.data)[index]
			 : text.width == 2
				 ? ((const uint16_t *)text.data)[index]
				 : ((const uint32_t *)text.data)[index];
	if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) {
		out[0] = (char)(point ? point : '?');
		return 1;
	}
	size_t length = point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
	for (size_t i = length - 1; i > 0; i--, point >>= 6)
		out[i] = (char)(0x80 | (point & 0x3f));
	out[0] = (char)(0xf00 >> length | point);
	return length;
}

void
python_text_copy(struct python_text text, char *out, size_t capacity)
{
	size_t start = capacity - 1;
	out[start] = '\0';
	for (size_t i = text.length; i-- > 0;) {
		char bytes[4];
		size_t length = encode(text, i, bytes);
		if (length + strlen("...") > start) {
			start -= strlen("...");
			memset(out + start, '.', strlen("..."));
			break;
		}
		start -= length;
		memcpy(out + start, bytes, length);
	}
	memmove(out, out + start, capacity - start);
}

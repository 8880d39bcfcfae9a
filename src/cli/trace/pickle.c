#include "cli/trace/pickle.h"

#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "cli/util/cli.h"

#define MAX_SEARCHED_MEMBERS 32
#define NEWEST_PROTOCOL 5

/* The names are those of Python's pickletools. */
enum opcode {
	OP_MARK = '(',
	OP_EMPTY_TUPLE = ')',
	OP_STOP = '.',
	OP_BINBYTES = 'B',
	OP_SHORT_BINBYTES = 'C',
	OP_BINFLOAT = 'G',
	OP_BININT = 'J',
	OP_BININT1 = 'K',
	OP_BININT2 = 'M',
	OP_NONE = 'N',
	OP_BINUNICODE = 'X',
	OP_EMPTY_LIST = ']',
	OP_APPEND = 'a',
	OP_APPENDS = 'e',
	OP_BINGET = 'h',
	OP_LONG_BINGET = 'j',
	OP_BINPUT = 'q',
	OP_LONG_BINPUT = 'r',
	OP_SETITEM = 's',
	OP_TUPLE = 't',
	OP_SETITEMS = 'u',
	OP_EMPTY_DICT = '}',
	OP_PROTO = 0x80,
	OP_TUPLE1 = 0x85,
	OP_TUPLE2 = 0x86,
	OP_TUPLE3 = 0x87,
	OP_NEWTRUE = 0x88,
	OP_NEWFALSE = 0x89,
	OP_LONG1 = 0x8a,
	OP_SHORT_BINUNICODE = 0x8c,
	OP_MEMOIZE = 0x94,
	OP_FRAME = 0x95,
};

/* The instructions that import a name, or call or build an object. */
#define CODE_OPCODES "PQRbcio\x81\x82\x83\x84\x92\x93"

struct indices {
	uint32_t *at;
	size_t count;
	size_t capacity;
};

struct machine {
	struct pickle *pickle;
	size_t position;
	const char *fault; /* The first one. Steps after it do no harm. */
	struct indices stack;
	struct indices memo;
	size_t marks[PICKLE_MAX_DEPTH]; /* Heights of the stack. */
	int mark_count;
};

static const char damaged[] = "this pickle is damaged";
static const char too_large[] =
	"this pickle is over the limit of 134217728 values";

static bool
require(struct machine *machine, bool condition, const char *fault)
{
	if (!condition && !machine->fault)
		machine->fault = fault;
	return !machine->fault;
}

static const unsigned char *
take_bytes(struct machine *machine, uint64_t count)
{
	const struct pickle *pickle = machine->pickle;
	if (!require(machine, count <= pickle->size_bytes - machine->position,
		     "this pickle is cut off"))
		return NULL;
	machine->position += count;
	return pickle->bytes + machine->position - count;
}

/* Little-endian. Only the low 64 bits are kept. */
static uint64_t
take_number(struct machine *machine, uint64_t width, bool is_signed)
{
	const unsigned char *bytes = take_bytes(machine, width);
	if (!bytes || width == 0)
		return 0;

	uint64_t number =
		is_signed && bytes[width - 1] >= 0x80 ? UINT64_MAX : 0;
	while (width-- > 0)
		number = number << 8 | bytes[width];
	return number;
}

static void
push_index(struct machine *machine, struct indices *list, uint32_t index)
{
	if (!require(machine, list->count < PICKLE_MAX_VALUES, too_large))
		return;
	if (list->count == list->capacity) {
		list->capacity = list->capacity * 2 + 256;
		list->at = cli_resize(list->at, list->capacity, sizeof(index));
	}
	list->at[list->count++] = index;
}

static void
push(struct machine *machine, struct pickle_value value)
{
	struct pickle *pickle = machine->pickle;
	if (!require(machine, pickle->value_count < PICKLE_MAX_VALUES,
		     too_large))
		return;
	pickle->values =
		cli_extend(pickle->values, pickle->value_count, sizeof(value));
	pickle->values[pickle->value_count] = value;
	push_index(machine, &machine->stack, pickle->value_count++);
}

static void
push_integer(struct machine *machine, uint64_t width, bool is_signed)
{
	push(machine, (struct pickle_value){
			      .kind = PICKLE_INTEGER,
			      .integer = take_number(machine, width, is_signed),
		      });
}

static void
push_bytes(struct machine *machine, enum pickle_kind kind, uint64_t length)
{
	const char *text = (const char *)take_bytes(machine, length);
	push(machine, (struct pickle_value){.kind = kind,
					    .length = (uint32_t)length,
					    .text = text});
}

/* The number of values above the last mark, which it removes. */
static size_t
pop_mark(struct machine *machine)
{
	if (!require(machine, machine->mark_count > 0, damaged))
		return 0;
	size_t height = machine->marks[--machine->mark_count];
	require(machine, height <= machine->stack.count, damaged);
	return machine->stack.count - height;
}

static void
append(struct pickle_value *container, const uint32_t *items, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		container->items = cli_extend(
			container->items, container->length, sizeof(*items));
		container->items[container->length++] = items[i];
	}
}

/* Moves the top `count` values into the container below them. */
static void
fill(struct machine *machine, enum pickle_kind kind, size_t count)
{
	struct indices *stack = &machine->stack;
	if (!require(machine, count < stack->count, damaged))
		return;

	stack->count -= count;
	struct pickle_value *container =
		&machine->pickle->values[stack->at[stack->count - 1]];
	if (require(machine,
		    container->kind == kind &&
			    (kind == PICKLE_LIST || count % 2 == 0),
		    damaged))
		append(container, stack->at + stack->count, count);
}

static void
make_tuple(struct machine *machine, size_t count)
{
	struct indices *stack = &machine->stack;
	if (!require(machine, count <= stack->count, damaged))
		return;

	struct pickle_value tuple = {.kind = PICKLE_LIST, .items = NULL};
	stack->count -= count;
	if (count > 0)
		append(&tuple, stack->at + stack->count, count);
	uint32_t before = machine->pickle->value_count;
	push(machine, tuple);
	if (machine->pickle->value_count == before)
		free(tuple.items);
}

/* Python numbers its slots in order, so a file cannot ask for a huge memo. */
static void
remember(struct machine *machine, uint64_t slot)
{
	const struct indices *stack = &machine->stack;
	if (require(machine, stack->count > 0 && slot == machine->memo.count,
		    damaged))
		push_index(machine, &machine->memo,
			   stack->at[stack->count - 1]);
}

static void
push_memo(struct machine *machine, uint64_t slot)
{
	if (require(machine, slot < machine->memo.count, damaged))
		push_index(machine, &machine->stack, machine->memo.at[slot]);
}

static void
step(struct machine *machine, int opcode)
{
	switch (opcode) {
	case OP_PROTO:
		require(machine,
			take_number(machine, 1, false) <= NEWEST_PROTOCOL,
			"this pickle has a newer protocol than 5");
		break;
	case OP_FRAME:
		take_bytes(machine, 8);
		break;
	case OP_MARK:
		if (require(machine, machine->mark_count < PICKLE_MAX_DEPTH,
			    "this pickle is nested past the limit of 64 levels"))
			machine->marks[machine->mark_count++] =
				machine->stack.count;
		break;
	case OP_NONE:
	case OP_BINFLOAT:
		push_bytes(machine, PICKLE_OTHER,
			   opcode == OP_BINFLOAT ? 8 : 0);
		break;
	case OP_NEWTRUE:
	case OP_NEWFALSE:
		push(machine,
		     (struct pickle_value){PICKLE_INTEGER,
					   .integer = opcode == OP_NEWTRUE});
		break;
	case OP_BININT1:
	case OP_BININT2:
		push_integer(machine, opcode == OP_BININT1 ? 1 : 2, false);
		break;
	case OP_BININT:
		push_integer(machine, 4, true);
		break;
	case OP_LONG1:
		push_integer(machine, take_number(machine, 1, false), true);
		break;
	case OP_SHORT_BINUNICODE:
	case OP_BINUNICODE:
		push_bytes(machine, PICKLE_STRING,
			   take_number(machine, opcode == OP_BINUNICODE ? 4 : 1,
				       false));
		break;
	case OP_SHORT_BINBYTES:
	case OP_BINBYTES:
		push_bytes(machine, PICKLE_OTHER,
			   take_number(machine, opcode == OP_BINBYTES ? 4 : 1,
				       false));
		break;
	case OP_EMPTY_DICT:
		push(machine, (struct pickle_value){.kind = PICKLE_DICTIONARY,
						    .items = NULL});
		break;
	case OP_EMPTY_LIST:
	case OP_EMPTY_TUPLE:
		make_tuple(machine, 0);
		break;
	case OP_TUPLE1:
	case OP_TUPLE2:
	case OP_TUPLE3:
		make_tuple(machine, (size_t)opcode - OP_TUPLE1 + 1);
		break;
	case OP_TUPLE:
		make_tuple(machine, pop_mark(machine));
		break;
	case OP_APPEND:
	case OP_APPENDS:
		fill(machine, PICKLE_LIST,
		     opcode == OP_APPEND ? 1 : pop_mark(machine));
		break;
	case OP_SETITEM:
	case OP_SETITEMS:
		fill(machine, PICKLE_DICTIONARY,
		     opcode == OP_SETITEM ? 2 : pop_mark(machine));
		break;
	case OP_MEMOIZE:
		remember(machine, machine->memo.count);
		break;
	case OP_BINPUT:
	case OP_LONG_BINPUT:
		remember(machine,
			 take_number(machine, opcode == OP_BINPUT ? 1 : 4,
				     false));
		break;
	case OP_BINGET:
	case OP_LONG_BINGET:
		push_memo(machine,
			  take_number(machine, opcode == OP_BINGET ? 1 : 4,
				      false));
		break;
	default:
		require(machine, false,
			opcode && strchr(CODE_OPCODES, opcode)
				? "this pickle would run code, which a memory snapshot never needs; nothing was run"
				: "this pickle holds something that a memory snapshot does not");
	}
}

bool
pickle_read(FILE *file, struct pickle *pickle, struct trace_error *error)
{
	*pickle = (struct pickle){0};
	if (!trace_load(file, &pickle->bytes, &pickle->size_bytes, error))
		return false;

	struct machine machine = {.pickle = pickle};
	for (const unsigned char *opcode;
	     (opcode = take_bytes(&machine, 1)) && *opcode != OP_STOP;)
		step(&machine, *opcode);
	if (require(&machine, machine.stack.count == 1, damaged))
		pickle->root = &pickle->values[machine.stack.at[0]];
	free(machine.stack.at);
	free(machine.memo.at);
	return !machine.fault || trace_fail(error, 0, "%s (at byte %zu)",
					    machine.fault, machine.position);
}

void
pickle_destroy(struct pickle *pickle)
{
	for (uint32_t i = 0; i < pickle->value_count; i++) {
		if (pickle->values[i].kind >= PICKLE_LIST)
			free(pickle->values[i].items);
	}
	free(pickle->values);
	free(pickle->bytes);
}

bool
pickle_is_text(const struct pickle_value *value, const char *text)
{
	return value && value->kind == PICKLE_STRING &&
	       value->length == strlen(text) &&
	       memcmp(value->text, text, value->length) == 0;
}

const struct pickle_value *
pickle_member(const struct pickle *pickle,
	      const struct pickle_value *dictionary, const char *key,
	      enum pickle_kind kind)
{
	if (dictionary->kind != PICKLE_DICTIONARY)
		return NULL;
	for (uint32_t i = 0;
	     i < dictionary->length && i < 2 * MAX_SEARCHED_MEMBERS; i += 2) {
		const struct pickle_value *value =
			pickle_item(pickle, dictionary, i + 1);
		if (pickle_is_text(pickle_item(pickle, dictionary, i), key))
			return value->kind == kind ? value : NULL;
	}
	return NULL;
}

uint64_t
pickle_integer(const struct pickle *pickle,
	       const struct pickle_value *dictionary, const char *key,
	       uint64_t fallback)
{
	const struct pickle_value *value =
		pickle_member(pickle, dictionary, key, PICKLE_INTEGER);
	return value ? value->integer : fallback;
}

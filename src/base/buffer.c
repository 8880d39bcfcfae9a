#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

void
buffer_init(struct buffer *buffer)
{
	buffer->text = buffer->built_in;
	buffer->text[0] = '\0';
	buffer->length = 0;
	buffer->capacity = sizeof(buffer->built_in);
	buffer->is_cut = false;
}

void
buffer_destroy(struct buffer *buffer)
{
	if (buffer->text != buffer->built_in)
		munmap(buffer->text, buffer->capacity);
}

static bool
grow(struct buffer *buffer, size_t extra)
{
	size_t capacity = 4 * (buffer->capacity + extra);
	char *text = mmap(NULL, capacity, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (text == MAP_FAILED)
		return false;
	memcpy(text, buffer->text, buffer->length);
	buffer_destroy(buffer);
	buffer->text = text;
	buffer->capacity = capacity;
	return true;
}

void
buffer_add(struct buffer *buffer, const char *format, ...)
{
	while (!buffer->is_cut) {
		size_t room = buffer->capacity - buffer->length;
		va_list arguments;
		va_start(arguments, format);
		int length = vsnprintf(buffer->text + buffer->length, room,
				       format, arguments);
		va_end(arguments);
		if (length >= 0 && (size_t)length < room) {
			buffer->length += (size_t)length;
			return;
		}
		buffer->is_cut = length < 0 || !grow(buffer, (size_t)length);
	}
}

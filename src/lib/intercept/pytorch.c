/*
 * PyTorch tells its profiler of each tensor, and of each out-of-memory error,
 * through two functions of libc10.so. These exports hear the same.
 */
#include "routes/pytorch.h"

#include "base/elf.h"
#include "common/config.h"
#include "frameworks/pytorch_allocator.h"
#include "process/sigterm.h"

/* c10::Device */
struct c10_device {
	int8_t type;
	int8_t ordinal;
};

#define TYPE_CUDA 1

#define EXPORT_AS(symbol) __asm__(symbol) __attribute__((visibility("default")))

void report_tensor(void *address, int64_t size_bytes, size_t live_bytes,
		   size_t reserved_bytes, struct c10_device device)
	EXPORT_AS(PYTORCH_REPORT_SYMBOL);
void report_error(int64_t size_bytes, size_t live_bytes, size_t reserved_bytes,
		  struct c10_device device) EXPORT_AS(PYTORCH_ERROR_SYMBOL);

/* Python loads libc10.so outside the global scope, where dlsym() looks. */
static void *
next_function(void *_Atomic *known, const char *symbol)
{
	void *function = *known;
	if (!function) {
		function = elf_symbol_after(known, symbol);
		*known = function;
	}
	return function;
}

static bool
is_wanted(struct c10_device device)
{
	return device.type == TYPE_CUDA && process_state == PROCESS_ACTIVE &&
	       settings.framework != MODE_IGNORE;
}

__attribute__((hot)) void
report_tensor(void *address, int64_t size_bytes, size_t live_bytes,
	      size_t reserved_bytes, struct c10_device device)
{
	static void *_Atomic known;
	if (is_wanted(device) && size_bytes != 0) {
		SIGTERM_DEFER();
		pytorch_note_tensor(device.ordinal, (uintptr_t)address,
				    size_bytes, reserved_bytes);
	}
	__typeof__(report_tensor) *next =
		next_function(&known, PYTORCH_REPORT_SYMBOL);
	if (next)
		next(address, size_bytes, live_bytes, reserved_bytes, device);
}

void
report_error(int64_t size_bytes, size_t live_bytes, size_t reserved_bytes,
	     struct c10_device device)
{
	static void *_Atomic known;
	if (is_wanted(device))
		pytorch_note_error(device.ordinal, (uint64_t)size_bytes);
	__typeof__(report_error) *next =
		next_function(&known, PYTORCH_ERROR_SYMBOL);
	if (next)
		next(size_bytes, live_bytes, reserved_bytes, device);
}

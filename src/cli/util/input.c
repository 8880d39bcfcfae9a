#include "cli/util/input.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <zlib.h>

#include "base/units.h"
#include "cli/util/cli.h"

static ssize_t
read_source(struct input *input, char *buffer, size_t size_bytes)
{
	int count = input->fault ? 0
				 : gzread(input->source, buffer,
					  (unsigned)min_u64(size_bytes, GIB));
	if (count > 0)
		return count;

	int code = Z_OK;
	if (!input->fault)
		gzerror(input->source, &code);
	if (code == Z_ERRNO)
		input->fault = strerror(errno);
	else if (code == Z_BUF_ERROR)
		input->fault =
			"the gzip data is cut off; copy the whole file again, or recover its start with zcat";
	else if (code == Z_MEM_ERROR)
		cli_out_of_memory();
	else if (code != Z_OK)
		input->fault = "the gzip data is damaged";
	errno = EIO;
	return input->fault ? -1 : 0;
}

static ssize_t
read_content(void *cookie, char *buffer, size_t size_bytes)
{
	struct input *input = cookie;
	size_t count =
		min_u64(input->head_bytes - input->given_bytes, size_bytes);
	if (count == 0)
		return read_source(input, buffer, size_bytes);
	memcpy(buffer, input->head + input->given_bytes, count);
	input->given_bytes += count;
	return (ssize_t)count;
}

void
input_open(struct input *input, int descriptor)
{
	*input = (struct input){0};
	int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
	if (copy < 0)
		input->fault = strerror(errno);
	else
		input->source = gzdopen(copy, "r");
	input->file = fopencookie(
		input, "r", (cookie_io_functions_t){.read = read_content});
	if (!input->file || (!input->source && !input->fault))
		cli_out_of_memory();

	ssize_t count = read_source(input, input->head, sizeof(input->head));
	input->head_bytes = count > 0 ? (size_t)count : 0;
}

void
input_close(struct input *input)
{
	fclose(input->file);
	if (input->source)
		gzclose_r(input->source);
}

#define ANYWHERE (-1)
#define BYTES(text) text, sizeof(text) - 1

#define TORCH_SAVE                                                             \
	"this file is from torch.save, so it holds tensors and no record of allocations"
#define UTF_16 "this file is UTF-16; convert it with: iconv -f UTF-16 -t UTF-8"

static const struct signature {
	int offset;
	const char *bytes;
	size_t length;
	const char *text;
} signatures[] = {
	{0, BYTES("\x80\x02\x8a\x0al\xfc\x9c"), TORCH_SAVE},
	{ANYWHERE, BYTES("/data.pklFB"), TORCH_SAVE},
	{ANYWHERE, BYTES("[Content_Types].xml"),
	 "this is a spreadsheet or another Office file; save it as CSV"},
	{0, BYTES("PK\x03\x04"), "this is a zip archive; unpack it with unzip"},
	{257, BYTES("ustar\0"), "this is a tar archive; unpack it with tar"},
	{257, BYTES("ustar  \0"), "this is a tar archive; unpack it with tar"},
	{0, BYTES("\x1f\x8b"), "this file is gzipped twice; run gunzip on it"},
	{0, BYTES("BZh"),
	 "this file is compressed by bzip2; run bunzip2 on it"},
	{0, BYTES("\xfd\x37zXZ"),
	 "this file is compressed by xz; run unxz on it"},
	{0, BYTES("\x28\xb5\x2f\xfd"),
	 "this file is compressed by zstd; run unzstd on it"},
	{0, BYTES("\xff\xfe"), UTF_16},
	{0, BYTES("\xfe\xff"), UTF_16},
	{0, BYTES("NVIDIA Tegra Profiler"),
	 "this is a report of Nsight Systems"},
	{0, BYTES("SQLite format 3"), "this is an SQLite database"},
	{5, BYTES("\0\0\0{\""), "this is a safetensors file of weights"},
	{0, BYTES("\x93NUMPY"), "this is a NumPy array"},
	{0, BYTES("\x89HDF"), "this is an HDF5 file"},
	{0, BYTES("PAR1\x15"), "this is a Parquet file; save it as CSV"},
	{0, BYTES("\177ELF"),
	 "this is the binary file of a program or a library"},
};

const char *
input_foreign_kind(const struct input *input)
{
	for (size_t i = 0; i < sizeof(signatures) / sizeof(*signatures); i++) {
		const struct signature *signature = &signatures[i];
		bool is_placed = signature->offset != ANYWHERE;
		size_t start = is_placed ? (size_t)signature->offset : 0;
		size_t length = sub_saturating(input->head_bytes, start);
		if (memmem(input->head + start,
			   is_placed ? min_u64(length, signature->length)
				     : length,
			   signature->bytes, signature->length))
			return signature->text;
	}
	return NULL;
}

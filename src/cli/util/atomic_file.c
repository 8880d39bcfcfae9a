#include "cli/util/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/util/cli.h"

static bool
fail(struct atomic_file *file)
{
	cli_say("cannot write %s: %s", file->path, strerror(errno));
	if (file->temporary)
		unlink(file->temporary);
	free(file->temporary);
	return false;
}

bool
atomic_file_open(struct atomic_file *file, const char *path)
{
	*file = (struct atomic_file){.path = path};

	/* Renaming would replace a link, a pipe or /dev/stdout itself. */
	struct stat status;
	if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
		file->stream = fopen(path, "we");
		return file->stream || fail(file);
	}

	/* A collector that reads *.prom must not match the temporary name. */
	file->temporary = cli_format("%s.XXXXXX", path);
	int descriptor = mkostemp(file->temporary, O_CLOEXEC);
	if (descriptor < 0) {
		free(file->temporary);
		file->temporary = NULL;
		return fail(file);
	}
	mode_t mask = umask(0);
	umask(mask);
	fchmod(descriptor, 0666 & ~mask);
	file->stream = fdopen(descriptor, "w");
	if (!file->stream)
		close(descriptor);
	return file->stream || fail(file);
}

bool
atomic_file_close(struct atomic_file *file)
{
	bool has_failed = ferror(file->stream);
	if (fclose(file->stream) != 0 || has_failed ||
	    (file->temporary && rename(file->temporary, file->path) != 0))
		return fail(file);
	free(file->temporary);
	return true;
}

/*
 * Frameworks load cuFile, NCCL and NVSHMEM whether or not they use them. So
 * those are known by what they open when they start.
 */
#include "sleep/direct_access.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device/setup.h"

/* /proc/self is empty once the main thread has ended. */
#define MAPS "/proc/thread-self/maps"
#define DESCRIPTORS "/proc/thread-self/fd"

struct known {
	const char *prefix;
	const char *name;
};

static const struct known engines[] = {{"libnvidia-encode.so", "NVENC"},
				       {"libnvcuvid.so", "NVDEC"},
				       {"libnvoptix.so", "OptiX"},
				       {0}};

static const struct known devices[] = {{"/dev/infiniband/", "InfiniBand"},
				       {"/dev/gdrdrv", "GDRCopy"},
				       {"/dev/nvidia-fs", "GPUDirect Storage"},
				       {0}};

static bool
starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static const char *
name_of(const char *text, const struct known *known)
{
	while (known->prefix && !starts_with(text, known->prefix))
		known++;
	return known->name;
}

/* A line of the list of mappings ends with the file's path. */
static const char *
library_in(const char *line)
{
	const char *slash = strrchr(line, '/');
	if (!slash || !strstr(slash, ".so"))
		return NULL;
	for (const char *const *each = transport_libraries; *each; each++)
		if (starts_with(slash + 1, *each))
			return *each;
	return name_of(slash + 1, engines);
}

static bool
cannot_read(const char *path, int error, char *text, size_t capacity)
{
	snprintf(text, capacity,
		 "%s cannot be read to rule out direct access to it (%s)", path,
		 strerror(error));
	return true;
}

static bool
find_library(char *text, size_t capacity)
{
	FILE *maps = fopen(MAPS, "re");
	if (!maps)
		return cannot_read(MAPS, errno, text, capacity);
	const char *name = NULL;
	char *line = NULL;
	for (size_t size = 0; !name && getline(&line, &size, maps) > 0;)
		name = library_in(line);
	int error = name || feof(maps) ? 0 : errno;
	free(line);
	fclose(maps);
	if (name)
		snprintf(text, capacity,
			 "%s is loaded, and may use the memory unseen", name);
	return name || (error && cannot_read(MAPS, error, text, capacity));
}

static bool
find_device(char *text, size_t capacity)
{
	DIR *folder = opendir(DESCRIPTORS);
	if (!folder)
		return cannot_read(DESCRIPTORS, errno, text, capacity);
	const char *name = NULL;
	char path[64];
	for (struct dirent *entry; !name && (entry = readdir(folder));) {
		ssize_t length = readlinkat(dirfd(folder), entry->d_name, path,
					    sizeof(path) - 1);
		path[length > 0 ? length : 0] = '\0';
		name = name_of(path, devices);
	}
	closedir(folder);
	if (name)
		snprintf(text, capacity,
			 "%s is open, and %s may use the memory unseen", path,
			 name);
	return name;
}

bool
direct_access_find(char *text, size_t capacity)
{
	return find_library(text, capacity) || find_device(text, capacity);
}

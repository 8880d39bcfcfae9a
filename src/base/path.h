/* path.h: the folders of a file. */
#pragma once

#include <sys/stat.h>

/* Makes those that are missing above the last name in `path`. */
static inline void
path_make_parents(char *path)
{
	for (char *c = path + 1; *c; c++) {
		if (*c == '/' && c[1]) {
			*c = '\0';
			mkdir(path, 0777);
			*c = '/';
		}
	}
}

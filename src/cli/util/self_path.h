/* self_path.h: finds the command's own executable. */
#pragma once

/* Links are resolved, and the caller frees it. NULL after a message. */
char *self_path(void);

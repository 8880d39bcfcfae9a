/* obstacles.h: what makes it unsafe to move any live page of this process. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* If there is one, `text` gets a clause that can follow "because". */
bool obstacles_find(char *text, size_t capacity);

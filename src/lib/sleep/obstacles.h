/*
 * obstacles.h: what makes it unsafe to move any live page of this process. The
 * caller holds the background lock.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * If there is one, `text` gets a clause that can follow "because". It is cheap,
 * but may go by the libraries and files of some seconds ago.
 */
bool obstacles_find(char *text, size_t capacity);

/* The same as of now. It is for a job that is paused, before a page moves. */
bool obstacles_find_anew(char *text, size_t capacity);

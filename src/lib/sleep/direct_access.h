/*
 * direct_access.h: the libraries and devices that reach a card's memory by
 * routes that pass no gate, and that keep hold of its physical pages.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * If the process has one, or that cannot be told, `text` gets a clause that
 * says so. It reads /proc, and so needs no lock of the loader's. One thread at
 * a time may call it.
 */
bool direct_access_find(char *text, size_t capacity);

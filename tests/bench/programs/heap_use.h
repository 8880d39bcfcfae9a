/* heap_use.h: the host memory that libvrampool.so has from malloc. */
#pragma once

#include <cstdint>

int64_t library_heap_bytes();

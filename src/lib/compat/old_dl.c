/* What glibc 2.28 has in libdl. The library defines dlsym itself. */
#include "stand_in.h"

STAND_IN(dladdr)
STAND_IN(dlclose)
STAND_IN(dlerror)
STAND_IN(dlopen)
STAND_IN(dlvsym)

/* A library with no SONAME, which only its file name identifies. */
__attribute__((visibility("default"))) const int nameless_value = 7;

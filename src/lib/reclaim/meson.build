layer_sources += files(
  'idle.c', 'neighbours.c', 'paged.c', 'pressure.c', 'release.c', 'retry.c',
)

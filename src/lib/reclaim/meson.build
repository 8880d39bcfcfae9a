layer_sources += files(
  'limit.c', 'on_command.c',
  'idle.c', 'neighbours.c', 'paged.c', 'pressure.c', 'release.c', 'retry.c',
)

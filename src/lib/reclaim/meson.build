layer_sources += files(
  'idle.c', 'limit.c', 'neighbours.c', 'on_command.c', 'paged.c', 'pressure.c',
  'prospect.c', 'release.c', 'retry.c',
)

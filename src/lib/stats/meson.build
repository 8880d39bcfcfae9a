layer_sources += files(
  'frameworks.c', 'holders.c', 'lines.c', 'places.c', 'sleep.c',
)

layer_sources += files(
  'frameworks.c', 'holders.c', 'lines.c',
)

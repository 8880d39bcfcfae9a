layer_sources += files(
  'background.c', 'disposition.c', 'lifecycle.c', 'sigterm.c', 'undelivered.c',
)

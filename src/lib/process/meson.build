layer_sources += files(
  'commands.c',
  'background.c', 'disposition.c', 'lifecycle.c', 'sigterm.c', 'undelivered.c',
)

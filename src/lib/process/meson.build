layer_sources += files(
  'command_yield.c', 'commands.c',
  'background.c', 'disposition.c', 'lifecycle.c', 'sigterm.c', 'undelivered.c',
)

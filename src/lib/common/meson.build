layer_sources += files(
  'background_lock.c', 'config.c', 'delay.c', 'thread.c',
)

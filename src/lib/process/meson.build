layer_sources += files(
  'background.c', 'lifecycle.c',
)

layer_sources += files(
  'advice.c', 'identity.c', 'json.c', 'log.c', 'state_file.c', 'text.c',
  'trace.c',
)

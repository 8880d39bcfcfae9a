layer_sources += files(
  'advice.c', 'delivery.c', 'identity.c', 'json.c', 'json_writer.c', 'lines.c',
  'log.c', 'state_file.c', 'state_prune.c', 'text.c', 'trace.c', 'writer.c',
)

report_library = static_library('report',
  'buffer.c', 'identity.c', 'json.c', 'log.c', 'output.c', 'snapshot.c',
  'state.c', 'text.c', 'trace.c',
  kwargs: layer_settings,
)

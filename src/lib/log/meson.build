layer_sources += files(
  'delivery.c', 'identity.c', 'json.c', 'json_sleep.c', 'json_writer.c',
  'lines.c', 'log.c', 'sleep_events.c', 'state_file.c', 'state_neighbours.c',
  'state_prune.c', 'text.c', 'text_parts.c', 'text_sleep.c', 'text_summary.c',
  'trace.c', 'writer.c',
)

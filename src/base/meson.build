base_library = static_library('base',
  'clock.c', 'fork_gate.c', 'hash.c', 'loaded.c', 'lock.c', 'message.c',
  'options.c', 'parse.c', 'spans.c', 'state_folder.c', 'store.c', 'units.c',
  kwargs: layer_settings,
)

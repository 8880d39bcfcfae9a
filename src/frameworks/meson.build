frameworks_library = static_library('frameworks', 'environment.c',
  kwargs: layer_settings,
)

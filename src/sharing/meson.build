sharing_library = static_library('sharing', 'pointers.c',
  kwargs: layer_settings,
)

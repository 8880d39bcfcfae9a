backing_library = static_library('backing', 'native.c', 'vmm.c',
  kwargs: layer_settings,
)

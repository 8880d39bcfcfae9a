driver_library = static_library('driver',
  'capture.c', 'context.c', 'driver.c', 'fence.c', 'nvml.c',
  kwargs: layer_settings,
)

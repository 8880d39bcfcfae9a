driver_library = static_library('driver',
  'capture.c', 'context.c', 'driver.c', 'fence.c',
  kwargs: layer_settings,
)

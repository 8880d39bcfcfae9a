layer_sources += files(
  'capture.c', 'context.c', 'driver.c', 'fence.c', 'green.c', 'mem.c', 'nvml.c',
  'peers.c', 'vmm.c',
)

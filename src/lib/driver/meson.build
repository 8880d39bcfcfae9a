layer_sources += files(
  'capture.c', 'context.c', 'driver.c', 'fence.c', 'green.c', 'marks.c',
  'mem.c', 'nvml.c', 'peers.c', 'streams.c', 'vmm.c',
)

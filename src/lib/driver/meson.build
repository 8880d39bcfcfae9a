layer_sources += files(
  'capture.c', 'context.c', 'context_list.c', 'driver.c', 'fence.c', 'green.c',
  'marks.c', 'mem.c', 'nvml.c', 'peers.c', 'staging.c', 'streams.c', 'vmm.c',
)

layer_sources += files(
  'device.c', 'exports.c', 'mempools.c', 'overhead.c', 'pending_frees.c',
  'refusal.c', 'setup.c', 'shortage.c', 'snapshot.c', 'supply.c', 'unpooled.c',
)

pool_library = static_library('pool',
  'alloc.c', 'check.c', 'chunk.c', 'claim.c', 'contexts.c', 'figures.c',
  'find.c', 'free.c', 'lane.c', 'map.c', 'pages.c', 'pin.c', 'place.c',
  'pool.c', 'room.c', 'slab.c', 'tidy.c', 'whole.c',
  kwargs: layer_settings,
)

heap_library = static_library('heap', 'bins.c', 'heap.c',
  kwargs: layer_settings,
)

layer_sources += files(
  'bins.c', 'heap.c', 'layout.c',
)

layer_sources += files(
  'array.c', 'async.c', 'bypass.c', 'capture.c', 'context.c', 'cudnn_probe.c',
  'graph.c', 'ipc.c', 'malloc.c', 'meminfo.c', 'mempool.c', 'passthrough.c',
  'pointer.c', 'pooled.c', 'pytorch.c', 'stream.c', 'tensors.c', 'vmm.c',
)

layer_sources += files(
  'array.c', 'async.c', 'bindings.c', 'bypass.c', 'capture.c', 'context.c',
  'cudnn_probe.c', 'current_pool.c', 'graph.c', 'handles.c', 'ipc.c',
  'malloc.c', 'meminfo.c', 'mempool.c', 'multicast.c', 'passthrough.c',
  'pointer.c', 'pooled.c', 'python_lines.c', 'pytorch.c', 'room.c', 'stream.c',
  'tensor_trace.c', 'tensors.c', 'vmm.c',
)

layer_sources += files(
  'adapter.c', 'arena_error.c', 'arena_wait.c', 'cupy.c', 'emptying.c',
  'environment.c', 'gil.c', 'jax.c', 'monitor.c', 'no_lines.c',
  'overridden.c', 'own_limit.c',
  'own_limit_size.c', 'paddle.c', 'python.c', 'python_frames.c',
  'python_line_table.c', 'python_stack.c', 'pytorch.c', 'pytorch_allocator.c',
  'sampler.c', 'tensorflow.c',
)

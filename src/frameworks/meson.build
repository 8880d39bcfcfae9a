frameworks_library = static_library('frameworks',
  'bridge.c', 'cupy.c', 'environment.c', 'gate.c', 'jax.c', 'paddle.c',
  'python.c', 'pytorch.c', 'tensorflow.c',
  kwargs: layer_settings,
)

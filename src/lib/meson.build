layer_sources = []
foreach layer : [
  'intercept', 'process', 'routes', 'sleep', 'reclaim', 'frameworks', 'device',
  'ipc', 'log', 'pool', 'stats', 'budget', 'common', 'driver', 'heap', 'compat',
]
  subdir(layer)
endforeach

# Everything below the hooks. The unit tests link with it too.
layers_library = static_library('layers', layer_sources,
  kwargs: layer_settings,
  link_with: base_library,
)

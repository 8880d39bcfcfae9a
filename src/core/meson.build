core_library = static_library('core',
  'arrays.c', 'bypass.c', 'company.c', 'cooperate.c', 'device.c', 'handles.c',
  'holders.c', 'ladder.c', 'lifecycle.c', 'lingering.c', 'mempool.c',
  'mempool_calls.c', 'outside.c', 'overhead.c', 'probe.c', 'process.c',
  'queries.c', 'refusal.c', 'request.c', 'share.c', 'upkeep.c',
  kwargs: layer_settings,
)

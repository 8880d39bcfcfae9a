layer_sources += files(
  'direct_access.c',
  'obstacles.c',
  'pause.c',
  'policy.c',
  'sleep.c',
  'unspill.c',
  'waiting.c',
  'wake.c',
)

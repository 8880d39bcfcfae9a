layer_sources += files(
  'obstacles.c',
  'pause.c',
  'policy.c',
  'sleep.c',
  'waiting.c',
  'wake.c',
)

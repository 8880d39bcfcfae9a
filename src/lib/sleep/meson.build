layer_sources += files(
  'direct_access.c',
  'obstacles.c',
  'offer.c',
  'pause.c',
  'policy.c',
  'quiet.c',
  'sleep.c',
  'unspill.c',
  'wait_reason.c',
  'waiting.c',
  'wake.c',
)

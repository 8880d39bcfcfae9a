layer_sources += files(
  'background_lock.c', 'call_gate.c', 'config.c', 'delay.c', 'gate_bypass.c',
  'thread.c',
)

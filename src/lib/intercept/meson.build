intercept_sources = files(
  'api.c', 'dlsym.c', 'entry.S', 'exec.c', 'forwarded.c', 'forwarded_entry.S',
  'gate.c', 'hooks.c', 'interposer.c', 'nvml.c', 'patchable.S',
  'proc_address.c', 'pytorch.c', 'redirect.c', 'retried.c', 'replay.c',
  'runtime.c', 'signal.c', 'start.c', 'stub_entry.S', 'stubs.c',
  'unknown_capture.c',
)
intercept_sources += custom_target('driver-symbols',
  input: ['entry_points.toml', 'passive_calls.toml'],
  output: 'driver_symbols.h',
  command: [python, driver_symbols_script, '@INPUT@'],
  capture: true,
)
exports_map = meson.current_source_dir() / 'exports.map'

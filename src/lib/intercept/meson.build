intercept_sources = files(
  'api.c', 'dlsym.c', 'entry.S', 'exec.c', 'hooks.c', 'interposer.c', 'nvml.c',
  'patchable.S', 'proc_address.c', 'pytorch.c', 'redirect.c', 'retried.c',
  'replay.c', 'runtime.c', 'signal.c', 'start.c', 'unknown_capture.c',
)
exports_map = meson.current_source_dir() / 'exports.map'

intercept_sources = files(
  'api.c', 'dlsym.c', 'entry.S', 'hooks.c', 'nvml.c', 'proc_address.c',
  'pytorch.c', 'runtime.c', 'start.c',
)
exports_map = meson.current_source_dir() / 'exports.map'

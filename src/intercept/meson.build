intercept_sources = files(
  'api.c', 'entry.S', 'lifecycle_hooks.c', 'memory_hooks.c', 'proc_address.c',
  'room_hooks.c', 'router.c', 'runtime.c', 'sharing_hooks.c', 'start.c',
  'nvml_hooks.c', 'table.c',
)
exports_map = meson.current_source_dir() / 'exports.map'

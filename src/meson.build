layer_settings = {
  'include_directories': includes,
  'implicit_include_directories': false,
  'dependencies': [cuda_headers, libc_parts],
  'gnu_symbol_visibility': 'hidden',
  'pic': true,
}

subdir('base')
subdir('heap')
subdir('driver')
subdir('backing')
subdir('budget')
subdir('pool')
subdir('simgpu')
subdir('cli')

layer_settings = {
  'include_directories': includes,
  'implicit_include_directories': false,
  'dependencies': [cuda_headers, libc_parts],
  'gnu_symbol_visibility': 'hidden',
}

subdir('base')
subdir('lib')
subdir('simgpu')
subdir('cli')

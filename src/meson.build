layer_settings = {
  'include_directories': includes,
  'implicit_include_directories': false,
  'dependencies': [cuda_headers, libc_parts],
  'gnu_symbol_visibility': 'hidden',
}

subdir('compat')
subdir('base')
subdir('heap')
subdir('driver')
subdir('backing')
subdir('budget')
subdir('pool')
subdir('report')
subdir('sharing')
subdir('frameworks')
subdir('core')
subdir('idle')
subdir('intercept')
subdir('simgpu')
subdir('cli')

# Assertions are for builds that are tested, never for one that a job runs under.
has_assertions = (get_option('optimization') == '0' or
  get_option('b_sanitize') != 'none')

layer_settings = {
  'include_directories': includes,
  'implicit_include_directories': false,
  'dependencies': [cuda_headers, libc_parts],
  'gnu_symbol_visibility': 'hidden',
  'c_args': has_assertions ? [] : ['-DNDEBUG'],
}

subdir('base')
subdir('lib')
subdir('simgpu')
subdir('cli')

project('vrampool', 'c',
  version: '0.1.0',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
fs = import('fs')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DVRAMPOOL_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wmissing-prototypes', '-Wstrict-prototypes', '-Wvla',
  language: 'c',
)

# Only CUDA's headers are used. Both tables are keyed by major version.
cuda_roots = {}
cuda_headers_by_major = {}
foreach major : ['12', '13']
  root = get_option('cuda@0@_root'.format(major))
  if root == '' and fs.exists('/usr/local/cuda/include/cuda.h')
    found = cc.get_define('CUDA_VERSION', prefix: '#include <cuda.h>',
      args: '-I/usr/local/cuda/include')
    if found.startswith(major)
      root = '/usr/local/cuda'
    endif
  endif
  if root != ''
    cuda_roots += {major: root}
    cuda_headers_by_major += {
      major: declare_dependency(compile_args: ['-isystem', root / 'include']),
    }
  endif
endforeach

cuda_major = get_option('headers')
if cuda_major == 'auto'
  cuda_major = '13' in cuda_roots ? '13' : '12'
endif
if cuda_major not in cuda_roots
  error('No CUDA headers were found. scripts/build fetches them; or set',
    '-Dcuda12_root or -Dcuda13_root.')
endif
cuda_headers = cuda_headers_by_major[cuda_major]

includes = include_directories('include', 'src')
libc_parts = [dependency('threads'), cc.find_library('dl', required: false)]

subdir('src')

# These are defined here so that they land at the top of the build folder.
vrampool_library = shared_library('vrampool', intercept_sources,
  kwargs: layer_settings,
  link_with: [
    idle_library, core_library, frameworks_library, sharing_library,
    report_library, pool_library, budget_library, backing_library,
    driver_library, heap_library, base_library,
  ],
  # Binding at load keeps the loader out of the hooks and the exit path.
  link_args: ['-Wl,--version-script=' + exports_map, '-Wl,-z,now,-z,nodelete'],
  link_depends: exports_map,
)
vrampool_command = executable('vrampool', cli_sources,
  include_directories: includes,
  dependencies: [cli_dependencies, cuda_headers, libc_parts],
  link_with: base_library,
)

cmocka = dependency('cmocka', required: get_option('tests'))
if cmocka.found()
  subdir('tests')
endif

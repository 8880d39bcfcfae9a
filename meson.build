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

# meson-python names the interpreter that holds the build's requirements.
is_wheel = get_option('wheel')
python = is_wheel ? import('python').find_installation() : find_program('python3')
locate = [python, files('scripts/lib/locate.py')]
driver_symbols_script = files('scripts/lib/driver_symbols.py')
embed_script = files('scripts/lib/embed.py')

# Only CUDA's headers are used. Both tables are keyed by major version.
cuda_roots = {}
cuda_headers_by_major = {}
foreach major : ['12', '13']
  root = get_option('cuda@0@_root'.format(major))
  if root == '' and is_wheel
    flags = []
    foreach folder : run_command(locate, 'cuda@0@-pip'.format(major),
        check: true).stdout().strip().split('\n')
      flags += folder == '' ? [] : ['-isystem' + folder]
    endforeach
    if flags != []
      cuda_headers_by_major += {major: declare_dependency(compile_args: flags)}
      continue
    endif
  endif
  if root == ''
    root = run_command(locate, 'cuda' + major, check: true).stdout().strip()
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
  cuda_major = '13' in cuda_headers_by_major ? '13' : '12'
endif
if cuda_major not in cuda_headers_by_major
  error('No CUDA headers were found. scripts/build fetches them; or set',
    '-Dcuda12_root or -Dcuda13_root.')
endif
cuda_headers = cuda_headers_by_major[cuda_major]

includes = include_directories('include', 'src', 'src/lib')
libc_parts = [dependency('threads'), cc.find_library('dl', required: false)]

# A wheel can reach the environment's lib/ only by way of its data folder.
data_dir = get_option('datadir')
library_dir = is_wheel ? data_dir / 'lib' : get_option('libdir')
header_dir = is_wheel ? data_dir / 'include' : get_option('includedir')
share_dir = is_wheel ? data_dir / 'share' : data_dir
man_dir = is_wheel ? share_dir / 'man' : get_option('mandir')
simgpu_install = {'install': true, 'install_dir': library_dir / 'vrampool'}

subdir('src')

# These are defined here so that they land at the top of the build folder.
vrampool_library = shared_library('vrampool',
  intercept_sources, compat_sources,
  kwargs: layer_settings,
  link_with: layers_library,
  # Binding at load keeps the loader out of the hooks and the exit path.
  link_args: ['-Wl,--version-script=' + exports_map, '-Wl,-z,now,-z,nodelete'] +
    compat_link_args,
  link_depends: [exports_map] + compat_depends,
  install: true,
  install_dir: library_dir,
)
vrampool_command = executable('vrampool', cli_sources,
  include_directories: includes,
  dependencies: [cli_dependencies, cuda_headers, libc_parts],
  link_with: base_library,
  install: true,
)

install_data('include/vrampool.h', install_dir: header_dir)
install_data('docs/vrampool.1', install_dir: man_dir / 'man1')
install_data(
  'docs/monitoring/alerts.yml', 'docs/monitoring/dashboard.json',
  install_dir: share_dir / 'vrampool',
)
# A wheel is built without knowing the prefix that this file would name.
if not is_wheel
  import('pkgconfig').generate(vrampool_library,
    description: 'A GPU memory pool for unmodified CUDA programs',
  )
endif

cmocka = dependency('cmocka', required: get_option('tests'))
if cmocka.found()
  # A toolkit has its own cuda.h beside nvml.h, so this folder is searched last.
  nvml_folder = run_command(locate, 'nvml', check: true).stdout().strip()
  nvml_headers = dependency('', required: false)
  if nvml_folder != ''
    nvml_headers = declare_dependency(compile_args: '-idirafter' + nvml_folder)
  endif
  subdir('tests')
endif

# Where NVIDIA's own runtimes are, by major version. The command looks there
# last, so that it can use a card on a machine that has only the driver. An
# installed command needs these paths too, because no runtime is installed with
# it. A wheel that takes its headers from PyPI has none of them.
cudart_folders = {}
cudart_folder_list = ''
foreach major, root : cuda_roots
  foreach name : ['lib64', 'lib', 'lib' / host_machine.cpu() + '-linux-gnu']
    if fs.exists(root / name / 'libcudart.so.' + major)
      cudart_folders += {major: root / name}
      cudart_folder_list += '"@0@/",'.format(root / name)
      break
    endif
  endforeach
endforeach
configure_file(
  output: 'cudart_folders.h',
  configuration: {'BUILD_CUDART_FOLDERS': cudart_folder_list},
)

# The way from the installed command to its libraries is relative, where it can
# be, so that an installation may be moved.
if is_wheel
  installed_libraries = '../lib'
elif fs.is_absolute(library_dir) or fs.is_absolute(get_option('bindir'))
  installed_libraries = get_option('prefix') / library_dir
else
  installed_libraries = library_dir
  foreach level : get_option('bindir').split('/')
    installed_libraries = '..' / installed_libraries
  endforeach
endif
configure_file(
  output: 'installed_libraries.h',
  configuration: {'INSTALLED_LIBRARIES': '"@0@"'.format(installed_libraries)},
)

# A wheel carries its own copy, so that it needs nothing from the system.
yyjson_root = get_option('yyjson_root')
yyjson = dependency(is_wheel or yyjson_root != '' ? '' : 'yyjson',
  version: '>=0.8', method: 'pkg-config', required: false)
if not yyjson.found()
  if yyjson_root == ''
    yyjson_root = run_command(locate, 'yyjson', check: true).stdout().strip()
  endif
  if yyjson_root == ''
    error('yyjson was not found. scripts/build fetches it; or install its',
      'development package, or set -Dyyjson_root.')
  endif
  yyjson = declare_dependency(
    compile_args: ['-isystem', yyjson_root],
    link_with: static_library('yyjson', yyjson_root / 'yyjson.c',
      c_args: ['-DYYJSON_DISABLE_UTILS=1', '-w'],
      # Optimised, it takes over a minute to compile with a sanitizer.
      override_options: has_assertions ? ['optimization=0'] : [],
    ),
  )
  # Its licence asks for its notice, the header's first comment, in every copy.
  custom_target('yyjson-notice',
    input: yyjson_root / 'yyjson.h',
    output: 'yyjson-LICENSE.txt',
    command: ['sed', '/[*][/]/q', '@INPUT@'],
    capture: true,
    install: true,
    install_dir: share_dir / 'vrampool',
  )
endif

# A wheel carries its own copy of this too.
zlib_root = get_option('zlib_root')
zlib = dependency(is_wheel or zlib_root != '' ? '' : 'zlib',
  method: 'pkg-config', required: false)
if not zlib.found()
  if zlib_root == ''
    zlib_root = run_command(locate, 'zlib', check: true).stdout().strip()
  endif
  if zlib_root == ''
    error('zlib was not found. scripts/build fetches it; or install its',
      'development package, or set -Dzlib_root.')
  endif
  zlib = declare_dependency(
    compile_args: ['-isystem', zlib_root / 'include'],
    # The code in PyPI's archive is not position-independent.
    link_args: '-no-pie',
    dependencies: cc.find_library('z', static: true,
      dirs: [zlib_root / 'lib64', zlib_root / 'lib']),
  )
endif

subdir('report')
subdir('doctor')

# The parts that need neither CUDA nor another process. The unit tests, the fuzz
# targets and the benchmark link with them too.
cli_library = static_library('cli', report_sources,
  'replay/pattern.c', 'replay/search.c', 'replay/stock.c',
  'replay/torch_blocks.c', 'replay/torch_cache.c', 'replay/unseen.c',
  'logs/history.c', 'logs/log_file.c', 'logs/record.c', 'logs/sleep_print.c',
  'logs/sleep_stats.c', 'logs/sources.c', 'logs/state_file.c', 'logs/timeline.c',
  'trace/builder.c', 'trace/csv.c', 'trace/pickle.c', 'trace/read_any.c',
  'trace/read_csv.c', 'trace/read_json.c', 'trace/read_profile.c',
  'trace/read_snapshot.c', 'trace/snapshot.c', 'trace/trace.c',
  'util/atomic_file.c', 'util/cli.c', 'util/flags.c', 'util/format.c',
  'util/input.c', 'util/json.c', 'util/table.c', 'util/text.c',
  link_with: base_library,
  kwargs: layer_settings + {'dependencies': [yyjson, zlib]},
)

cli_dependencies = declare_dependency(link_with: cli_library,
  dependencies: [yyjson, zlib])
cli_sources = doctor_sources + files(
  'main.c',
  'run/postmortem.c', 'run/run.c',
  'replay/attempt.c', 'replay/figures.c', 'replay/played_cache.c',
  'replay/player.c', 'replay/print.c', 'replay/replay.c', 'replay/session.c',
  'replay/what_if.c', 'replay/what_if_print.c',
  'monitor/metrics.c', 'monitor/top.c', 'monitor/top_json.c',
  'control/control.c', 'control/exchange.c', 'control/print.c',
  'control/process.c', 'control/target.c',
  'launch/job.c', 'launch/libraries.c', 'launch/preload.c',
  'util/cudart.c', 'util/self_path.c',
)

subdir('docgen')

# The demo is linked to NVIDIA's real runtime, like any CUDA program. There is
# one for each major version, because an older driver refuses a newer runtime.
foreach major, folder : cudart_folders
  executable('demo-cuda' + major, '..' / 'demo' / 'demo.c',
    include_directories: includes,
    dependencies: [cuda_headers_by_major[major], libc_parts],
    link_args: folder / 'libcudart.so.' + major,
    build_rpath: folder,
  )
endforeach

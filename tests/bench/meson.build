# A project of its own, which scripts/bench sets up: vrampool itself needs
# neither C++ nor the peers. It builds WORKLOAD-ALLOCATOR for each combination.
project('vrampool-bench', 'cpp',
  meson_version: '>=0.61',
  default_options: ['cpp_std=c++20', 'warning_level=2', 'optimization=2'],
)

cxx = meson.get_compiler('cpp')
fs = import('fs')

cuda_root = get_option('cuda13_root')
cuda_folder = cuda_root / (fs.is_dir(cuda_root / 'lib64') ? 'lib64' : 'lib')
cuda = declare_dependency(
  compile_args: ['-isystem', cuda_root / 'include'],
  link_args: [cuda_folder / 'libcudart.so.13', '-Wl,-rpath,' + cuda_folder],
  include_directories: 'programs',
  dependencies: [
    dependency('threads'),
    cxx.find_library('dl', required: false),
    cxx.find_library('rt', required: false),
  ],
)

# Traces are read by the command's own reader.
pool_sources = get_option('pool_build') / 'src'
trace_reader = declare_dependency(
  compile_args: '-I' + meson.current_source_dir() / '..' / '..' / 'src',
  dependencies: [
    cxx.find_library('cli', dirs: pool_sources / 'cli', static: true),
    cxx.find_library('base', dirs: pool_sources / 'base', static: true),
  ],
)

# Each allocator has what it needs, and the workloads that it runs.
common = ['card', 'pairs', 'threads', 'trace']
allocators = {
  'empty': [[], ['card', 'pairs', 'threads']],
  'lookup': [[], ['pairs']],
  'plain': [[], ['card', 'pairs', 'threads', 'floor', 'gate', 'idle', 'sleep']],
  'ordered': [[], common + ['bursts', 'idle', 'scale']],
}

root = get_option('torch_root')
if root != ''
  allocators += {'torch': [declare_dependency(
    compile_args: ['-isystem', root / 'include'],
    link_args: [
      root / 'lib/libc10_cuda.so', root / 'lib/libc10.so',
      '-Wl,-rpath,' + root / 'lib',
    ],
  ), common + ['bursts', 'scale']]}
endif

root = get_option('cub_root')
if root != ''
  allocators += {
    'cub': [declare_dependency(compile_args: ['-isystem', root]), common],
  }
endif

root = get_option('rmm_root')
if root != ''
  allocators += {'rmm': [declare_dependency(
    compile_args: [
      '-isystem', root / 'librmm/include',
      '-isystem', root / 'librmm/include/rapids',
      '-isystem', root / 'rapids_logger/include',
    ],
    link_args: [
      root / 'librmm/lib64/librmm.so',
      '-Wl,-rpath,' + root / 'librmm/lib64',
      # librmm.so needs this, and does not know where it is.
      '-Wl,--no-as-needed', root / 'rapids_logger/lib64/librapids_logger.so',
      '-Wl,-rpath,' + root / 'rapids_logger/lib64',
    ],
  ), common]}
endif

shared_parts = static_library('shared',
  'programs/churn.cpp', 'programs/sampler.cpp', 'programs/support.cpp',
  dependencies: cuda,
  include_directories: '../../src',
)
workloads = {}
foreach name : common + ['bursts', 'floor', 'gate', 'idle', 'scale', 'sleep']
  sources = ['programs' / name + '.cpp']
  if name == 'scale'
    sources += 'programs/heap_use.cpp'
  elif name == 'trace'
    sources += ['programs/lag.cpp', 'programs/steps.cpp']
  endif
  workloads += {name: static_library(name, sources,
    dependencies: [cuda, trace_reader])}
endforeach

foreach name, entry : allocators
  allocator = static_library(name, 'allocators' / name + '.cpp',
    dependencies: [entry[0], cuda])
  foreach workload : entry[1]
    executable(workload + '-' + name,
      link_whole: [workloads[workload], allocator],
      link_with: shared_parts,
      dependencies: [entry[0], cuda, workload == 'trace' ? trace_reader : []],
      export_dynamic: workload == 'idle',
    )
  endforeach
endforeach

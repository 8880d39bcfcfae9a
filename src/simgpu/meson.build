simgpu_dir = meson.current_build_dir()

# Ending threads run the driver's code, so it must never be unloaded.
simgpu_link_args = ['-Wl,-Bsymbolic', '-Wl,-z,nodelete']

simgpu_driver = shared_library('cuda',
  files(
    'driver/alias.c',
    'driver/alloc.c', 'driver/arena.c', 'driver/array.c', 'driver/background.c',
    'driver/base.c', 'driver/bytes.c', 'driver/calls.c', 'driver/capture.c',
    'driver/charge.c', 'driver/context.c', 'driver/controls.c', 'driver/copy.c',
    'driver/costs.c', 'driver/counts.c', 'driver/device.c', 'driver/errors.c',
    'driver/echo.c', 'driver/future.c',
    'driver/event.c', 'driver/exports.c', 'driver/function.c', 'driver/graph.c',
    'driver/graph_memory.c', 'driver/graph_nodes.c', 'driver/graph_print.c',
    'driver/host_pages.c',
    'driver/green.c', 'driver/handles.c', 'driver/image.c', 'driver/ipc.c',
    'driver/kernel.c', 'driver/launch.c', 'driver/ledger.c', 'driver/limits.c',
    'driver/memory.c', 'driver/module.c', 'driver/multicast.c',
    'driver/pointer.c', 'driver/pool.c', 'driver/queue.c', 'driver/recapture.c',
    'driver/resource.c', 'driver/settings.c', 'driver/shared_event.c',
    'driver/signature.c', 'driver/space.c', 'driver/stream.c', 'driver/team.c',
    'driver/transfer.c', 'driver/tree.c', 'driver/unsupported.c',
    'driver/vmm.c', 'driver/watch.c',
  ),
  soversion: '1',
  dependencies: [cuda_headers, libc_parts],
  gnu_symbol_visibility: 'hidden',
  kwargs: simgpu_install,
  link_args: simgpu_link_args,
)

simgpu_runtimes = {}
foreach major, headers : cuda_headers_by_major
  exports = configure_file(input: 'runtime/exports.map.in',
    output: 'cudart@0@.map'.format(major), configuration: {'MAJOR': major})
  # Meson wants distinct target names, so the prefix moves into one of them.
  simgpu_runtimes += {
    major: shared_library(major == '12' ? 'libcudart' : 'cudart',
      files(
        'client/table.c',
        'runtime/copies.c', 'runtime/devices.c', 'runtime/errors.c',
        'runtime/functions.c', 'runtime/graphs.c', 'runtime/kernels.c',
        'runtime/memory.c', 'runtime/registry.c', 'runtime/start.c',
        'runtime/streams.c', 'runtime/unsupported.c',
      ),
      name_prefix: major == '12' ? '' : 'lib',
      name_suffix: 'so.' + major,
      dependencies: [headers, libc_parts],
      gnu_symbol_visibility: 'hidden',
      kwargs: simgpu_install,
      link_args: simgpu_link_args +
        ['-Wl,--version-script=' + (simgpu_dir / 'cudart@0@.map'.format(major))],
      link_depends: exports,
    ),
  }
endforeach

simgpu_nvml = shared_library('nvidia-ml',
  files('nvml/cards.c', 'nvml/features.c', 'nvml/memory.c', 'nvml/nvml.c'),
  soversion: '1',
  dependencies: cuda_headers,
  gnu_symbol_visibility: 'hidden',
  kwargs: simgpu_install,
  link_args: simgpu_link_args,
  link_with: simgpu_driver,
)

# Each math library versions its symbols by its own SONAME, as NVIDIA's do.
foreach library : [
  ['cublas', '12'], ['cublas', '13'], ['cublasLt', '12'], ['cublasLt', '13'],
  ['nvrtc', '12'], ['nvrtc', '13'], ['cudnn', '9'],
]
  name = library[0]
  major = library[1]
  soname = 'lib@0@.so.@1@'.format(name, major)
  exports = configure_file(input: 'math/exports.map.in',
    output: soname + '.map', configuration: {'SONAME': soname})
  shared_library(major == '12' ? 'lib' + name : name,
    'math' / name.to_lower() + '.c',
    name == 'nvrtc' ? [] : files('client/table.c', 'math/operands.c'),
    dependencies: [cuda_headers, libc_parts],
    name_prefix: major == '12' ? '' : 'lib',
    name_suffix: 'so.' + major,
    c_args: '-DCUDA_MAJOR=' + major,
    gnu_symbol_visibility: 'hidden',
    kwargs: simgpu_install,
    link_args: '-Wl,--version-script=' + (simgpu_dir / soname + '.map'),
    link_depends: exports,
  )
endforeach

simgpu_nccl = shared_library('nccl',
  files(
    'client/table.c', 'nccl/collectives.c', 'nccl/communicator.c',
    'nccl/exchange.c', 'nccl/other.c', 'nccl/reduce.c',
  ),
  soversion: '2',
  dependencies: [cuda_headers, libc_parts, cc.find_library('m')],
  gnu_symbol_visibility: 'hidden',
  kwargs: simgpu_install,
  link_args: simgpu_link_args,
)

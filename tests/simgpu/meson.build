simgpu_tap = {'CMOCKA_MESSAGE_OUTPUT': 'TAP'}

simgpu_tests = [
  'aliases', 'background', 'capture', 'contexts', 'kernels', 'memory',
  'multicast', 'nccl', 'new_captures', 'platforms', 'setup', 'sharing', 'streams',
]
simgpu_tests += 'host_pages'
if nvml_headers.found()
  simgpu_tests += 'nvml'
endif

foreach name : simgpu_tests
  test('simgpu_' + name,
    executable('test_simgpu_' + name, 'test_@0@.c'.format(name), 'support.c',
      include_directories: includes,
      dependencies: [cuda_headers, nvml_headers, libc_parts, cmocka],
      link_with: [simgpu_driver, simgpu_nvml, simgpu_nccl],
    ),
    env: simgpu_tap, protocol: 'tap', suite: 'simgpu', timeout: 300,
  )
endforeach

foreach major, runtime : simgpu_runtimes
  test('simgpu_runtime_' + major,
    executable('test_simgpu_runtime_' + major, 'test_runtime.c', 'support.c',
      include_directories: includes,
      dependencies: [cuda_headers_by_major[major], libc_parts, cmocka],
      link_with: [runtime, simgpu_driver],
    ),
    env: simgpu_tap, protocol: 'tap', suite: 'simgpu', timeout: 300,
  )
endforeach

# A program without a sanitizer cannot load libraries that have one.
nvcc = find_program('nvcc', required: false)
if nvcc.found() and get_option('b_sanitize') == 'none'
  kernel = custom_target('simgpu_kernel', input: 'kernel.cu', output: 'kernel',
    command: [nvcc, '-cudart', 'shared', '-o', '@OUTPUT@', '@INPUT@'],
  )
  test('simgpu_nvcc', find_program('env'),
    args: ['LD_LIBRARY_PATH=' + simgpu_dir, kernel.full_path()],
    depends: [kernel, simgpu_driver],
    suite: 'simgpu', timeout: 300,
  )
endif

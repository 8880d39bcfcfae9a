foreach name : ['pattern', 'search', 'trace']
  test('cli_' + name,
    executable('test_' + name, 'test_@0@.c'.format(name),
      include_directories: includes,
      dependencies: [cli_dependencies, cmocka],
    ),
    env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'},
    protocol: 'tap',
    timeout: 300,
  )
endforeach

if meson.can_run_host_binaries()
  test('generated_docs', docgen, args: ['check', generated_docs])
endif

# What it does not define comes from the simulated runtime.
shared_module('faulty_runtime', 'faulty_runtime.c',
  dependencies: [cuda_headers, libc_parts],
  link_with: simgpu_runtimes[cuda_major],
)

foreach name : ['steady', 'leaky']
  shared_module(name, 'holder.c', dependencies: cuda_headers)
endforeach

unit_tests = {
  'options': [base_library],
  'containers': [base_library],
  'heap': [heap_library, base_library],
  'pool': [
    pool_library, budget_library, backing_library, driver_library,
    heap_library, base_library, simgpu_driver,
  ],
}

foreach name, libraries : unit_tests
  test(name,
    executable('test_' + name, 'test_@0@.c'.format(name),
      include_directories: includes,
      dependencies: [cmocka, cuda_headers, libc_parts],
      link_with: libraries,
    ),
    suite: 'unit',
    timeout: 900,
  )
endforeach

unit_tests = {
  'options': [base_library],
  'containers': [base_library],
  'elf': [base_library],
  'heap': [layers_library],
  'pool': [layers_library, simgpu_driver],
  'paging': [layers_library, simgpu_driver],
  'sleep': [layers_library, simgpu_driver],
  'policy': [layers_library, simgpu_driver],
  'spill': [layers_library, simgpu_driver],
  'idle': [layers_library, simgpu_driver],
  'other_drivers': [layers_library, simgpu_driver],
  'budget': [layers_library],
  'priorities': [layers_library],
  'call_gate': [layers_library],
  'lines': [layers_library],
  # The base library may have been built without assertions.
  'locks': static_library('asserting_locks',
    '../../src/base/clock.c', '../../src/base/lock.c',
    include_directories: includes,
  ),
}
if nvml_headers.found()
  unit_tests += {'abi': []}
endif

# ASan would refuse two copies of it in one process.
nameless = shared_module('nameless', 'nameless.c',
  override_options: ['b_sanitize=none'],
)

foreach name, libraries : unit_tests
  test(name,
    executable('test_' + name, 'test_@0@.c'.format(name),
      c_args: '-DLIBRARY_FOLDER="@0@"'.format(meson.current_build_dir()),
      include_directories: includes,
      dependencies: [cmocka, cuda_headers, nvml_headers, libc_parts],
      link_with: libraries,
    ),
    depends: nameless,
    suite: 'unit',
    timeout: 900,
  )
endforeach

test('counting',
  executable('test_counting', 'test_counting.c',
    c_args: '-DHAS_ASSERTIONS=@0@'.format(has_assertions.to_int()),
    include_directories: includes,
    dependencies: [cmocka, cuda_headers, libc_parts],
    link_with: [layers_library, simgpu_driver],
    link_args: '-Wl,--wrap=lock_track,--wrap=pthread_mutex_lock,--wrap=malloc',
  ),
  suite: 'unit',
  timeout: 900,
)

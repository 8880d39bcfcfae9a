# Seeded and short here; scripts/stress runs them for longer.
fuzzers = {
  'settings': [base_library],
  'trace': [cli_library],
  'token': [layers_library],
}

foreach name, libraries : fuzzers
  test('fuzz_' + name,
    executable('fuzz_' + name, name + '.c', 'fuzz.c',
      include_directories: includes,
      dependencies: [cuda_headers, libc_parts],
      link_with: libraries,
    ),
    args: ['100000', '1'],
    suite: 'fuzz',
    timeout: 300,
  )
endforeach

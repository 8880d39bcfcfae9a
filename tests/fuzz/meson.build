# scripts/fuzz runs these. Each name has what it needs beside the command's
# library.
fuzz_targets = {
  'any_trace': files('readers.c'),
  'csv_trace': files('readers.c'),
  'log': files('readers.c'),
  'settings': [],
  'snapshot': files('readers.c'),
  'state_file': files('readers.c'),
  'token': files('../../src/lib/ipc/token.c'),
}
fuzz_settings = {
  'include_directories': includes,
  'dependencies': [cli_dependencies, cuda_headers, libc_parts],
}

fuzz_sources = ['readers.c']
foreach name, sources : fuzz_targets
  fuzz_sources += name + '.c'
  if '-fsanitize=fuzzer-no-link' in get_option('c_args')
    executable('fuzz_' + name, name + '.c', sources,
      link_args: '-fsanitize=fuzzer',
      kwargs: fuzz_settings,
    )
  endif
endforeach

# Any other build compiles them too, for its warnings and for clang-tidy.
static_library('fuzz_targets', fuzz_sources, kwargs: fuzz_settings)

# Where NVIDIA's own runtimes are, by major version. The command looks there
# last, so that it can use a card on a machine that has only the driver.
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

# The parts that need neither CUDA nor another process, for the unit tests too.
cli_library = static_library('cli',
  'cli.c', 'csv.c', 'pattern.c', 'search.c', 'trace.c', 'trace_csv.c',
  link_with: base_library,
  kwargs: layer_settings,
)

cli_dependencies = declare_dependency(link_with: cli_library)
cli_sources = files(
  'attempt.c', 'cudart.c', 'flags.c', 'job.c', 'main.c', 'player.c',
  'preload.c', 'replay.c', 'replay_report.c', 'run.c',
)
subdir('doctor')
cli_sources += doctor_sources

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

# Its output is committed, so that the manual can be read without a build.
docgen = executable('docgen', 'docgen.c',
  include_directories: includes,
  link_with: cli_library,
)
generated_docs = files(
  meson.project_source_root() / 'docs/settings.md',
  meson.project_source_root() / 'docs/vrampool.1',
)
if meson.can_run_host_binaries()
  run_target('update-docs', command: [docgen, 'write', generated_docs])
endif

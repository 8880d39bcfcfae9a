slow_fill_ptx = files('slow_fill.ptx')
configure_file(
  output: 'slow_fill.h',
  configuration: {
    'SLOW_FILL_PTX': '"@0@"'.format(
      fs.read(slow_fill_ptx[0]).replace('\n', '\\n')),
  },
)

doctor_sources = files(
  'card.c', 'checks.c', 'doctor.c', 'expect.c', 'fixture.c', 'hooks.c', 'ipc.c',
  'latency.c', 'print.c', 'races.c', 'rules.c', 'setup.c', 'suite.c',
  'undocumented.c', 'worker.c',
)

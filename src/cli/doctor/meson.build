slow_copy = fs.read('slow_copy.ptx.in')
kernels = {
  'slow_fill': fs.read('slow_fill.ptx'),
  'slow_copy': slow_copy.format('6.0', 'sm_52', ''),
  # The next launch may start at once, and this one waits for the last to end.
  'dependent_copy': slow_copy.format('7.8', 'sm_90',
    'griddepcontrol.launch_dependents; griddepcontrol.wait;'),
}
kernel_texts = configuration_data()
foreach name, text : kernels
  kernel_texts.set(name.to_upper() + '_PTX', '"' + text.replace('\n', '\\n') + '"')
endforeach
configure_file(output: 'kernels.h', configuration: kernel_texts)

doctor_sources = files(
  'own_sleep.c', 'sleep.c',
  'card.c', 'checks.c', 'doctor.c', 'expect.c', 'fixture.c', 'hooks.c', 'ipc.c',
  'latency.c', 'print.c', 'races.c', 'rules.c', 'setup.c', 'suite.c',
  'undocumented.c', 'verdict.c', 'views.c', 'worker.c', 'copy_kernel.c',
  'spill.c',
)

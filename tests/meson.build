subdir('unit')
subdir('simgpu')
subdir('cli')
subdir('e2e')

subdir('simgpu')
subdir('cli')

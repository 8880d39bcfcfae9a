# The programs that the pytest files here run under the preload.
foreach major, runtime : simgpu_runtimes
  headers = cuda_headers_by_major[major]
  executable('jobs' + major,
    files(
      'jobs/agent.c', 'jobs/background.c', 'jobs/caps.c', 'jobs/captures.c',
      'jobs/environment.c', 'jobs/failures.c', 'jobs/fences.c',
      'jobs/footprint.c', 'jobs/groups.c', 'jobs/job.c', 'jobs/lifecycle.c',
      'jobs/ordering.c', 'jobs/pooling.c', 'jobs/routes.c', 'jobs/stress.c',
      'jobs/self_sleep.c', 'jobs/sleep_cases.c', 'jobs/sleep_faults.c',
      'jobs/own_limits.c', 'jobs/books.c', 'jobs/entry_points.c',
      'jobs/history.c', 'jobs/ledger.c', 'jobs/output.c', 'jobs/room.c',
      'jobs/random_waits.c', 'jobs/waits.c', 'jobs/driver_memory.c',
      'jobs/handles.c', 'jobs/other_hooks.c', 'jobs/readers.c',
      'jobs/controlled.c',
      'jobs/spill.c',
      'jobs/gate.c', 'jobs/gate_stubs.c', 'jobs/napping.c',
      'jobs/shards.c', 'jobs/stream_waits.c', 'jobs/views.c',
      'jobs/sigterm.c', 'jobs/sigterm_handlers.c',
      'jobs/marked.c', 'jobs/sleeper.c',
      'jobs/sleep_figures.c',
      'jobs/turns.c',
    ),
    include_directories: includes,
    dependencies: [headers, libc_parts],
    link_with: [runtime, simgpu_driver],
  )
  shared_library('plugin' + major, 'loader/plugin.c',
    c_args: '-DUSES_RUNTIME',
    dependencies: [headers, libc_parts],
    link_with: runtime,
  )

  foreach folder : ['lib64', 'lib']
    nvidia = cuda_roots[major] / folder
    linkages = {
      'static': nvidia / 'libcudart_static.a',
      'shared': nvidia / 'libcudart.so.' + major,
    }
    foreach linkage, file : linkages
      if fs.exists(file)
        executable('nvidia_@0@@1@'.format(linkage, major), 'loader/nvidia_job.c',
          dependencies: [headers, libc_parts, cc.find_library('rt')],
          link_args: [file, '-Wl,--disable-new-dtags,-rpath,' + nvidia],
        )
      endif
    endforeach
    if fs.exists(linkages['shared'])
      break
    endif
  endforeach
endforeach

# A sanitizer's own dlsym calls would come before these are ready.
plain = {
  'dependencies': [cuda_headers, libc_parts],
  'override_options': ['b_sanitize=none'],
}
executable('host', 'loader/host.c', dependencies: libc_parts)
shared_library('plugin_driver', 'loader/plugin.c',
  link_with: simgpu_driver,
  dependencies: [cuda_headers, libc_parts],
)
shared_library('wrapper', 'loader/wrapper.c', kwargs: plain)
shared_library('limiter', 'loader/limiter.c',
  c_args: '-DEXPORTS_ITS_HOOKS',
  link_args: '-Wl,-Bsymbolic',
  kwargs: plain,
)
shared_library('hidden_limiter', 'loader/limiter.c', kwargs: plain)
executable('lookup_job', 'loader/lookup_job.c', dependencies: libc_parts)
# The linker takes the last SONAME that it is given.
shared_library('front_driver', 'loader/front_driver.c',
  include_directories: includes,
  link_args: ['-Wl,-Bsymbolic', '-Wl,-soname,libcuda.so.1'],
  kwargs: plain,
)
shared_library('forwarder', 'loader/forwarder.c', '../../src/simgpu/driver/echo.c',
  # The driver's names are ones that vrampool exports and has no hook for.
  link_args: [
    '-Wl,--defsym=cuTensorMapEncodeIm2colWide=cuFutureWords',
    '-Wl,--defsym=cuTexRefSetMipmapLevelClamp=cuFutureFloats',
    '-Wl,--defsym=cuMemAdvise_v2=cuFutureBlocks',
    '-Wl,--defsym=cuParamSetv=cuFutureResult',
  ],
  kwargs: plain,
)
foreach way : ['linked', 'future', 'lookup']
  shared_library('unseen_' + way, 'loader/unseen.c',
    c_args: '-DUSES_' + way.to_upper(),
    include_directories: includes,
    link_with: simgpu_driver,
    kwargs: plain,
  )
endforeach
executable('weak_job', 'loader/weak_job.c', dependencies: libc_parts)
shared_library('host_failure', 'loader/host_failure.c', kwargs: plain)
shared_library('other_root', 'loader/other_root.c', kwargs: plain)
shared_library('memory_saver', 'loader/memory_saver.c', kwargs: plain)
shared_library('late_threads', 'loader/late_threads.c', kwargs: plain)
shared_library('deferred_crash', 'loader/deferred_crash.c', kwargs: plain)
foreach name : ['chain_a', 'chain_b', 'mpi_lookalike']
  shared_library(name, 'loader/chain.c', kwargs: plain)
endforeach
executable('lone_job', 'loader/lone_job.c',
  dependencies: cuda_headers,
  link_with: shared_library('lone_runtime', 'loader/lone_runtime.c',
    kwargs: plain),
)

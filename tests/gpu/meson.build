# `meson test --suite gpu`: the contract on real hardware. Without a card each
# test is skipped. No other run includes them.
add_test_setup('without_gpu', exclude_suites: 'gpu', is_default: true)

on_card = find_program('on_card')
gpu_test = {'suite': 'gpu', 'is_parallel': false, 'timeout': 180}

test('gpu_doctor', on_card, args: [vrampool_command, 'doctor'],
  depends: vrampool_library, kwargs: gpu_test)

gpu_nvcc = find_program('nvcc', required: false)
if gpu_nvcc.found() and get_option('b_sanitize') == 'none'
  foreach linkage : ['static', 'shared']
    program = custom_target('gpu_job_' + linkage,
      input: 'job.cu', output: 'job_' + linkage,
      command: [gpu_nvcc, '-cudart', linkage, '-o', '@OUTPUT@', '@INPUT@'],
      build_by_default: false,
    )
    foreach backing : ['driver', 'vmm']
      test('gpu_@0@_@1@'.format(linkage, backing), on_card,
        args: [vrampool_command, 'run', '--', program],
        env: {'POOL_BACKING': backing, 'POOL_LIMIT': '256M', 'POOL_OVERHEAD': '0'},
        depends: vrampool_library,
        kwargs: gpu_test,
      )
    endforeach
  endforeach
endif

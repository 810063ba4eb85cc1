# Limited devices and failing calls. Only the suite cuda-minimal can reach a GPU.

checked_kernel_tests = runtime_tests
foreach name : have_cuda ? ['blocked_driver', 'interop'] : []
  checked_kernel_tests += {name: gpu_tests[name]}
endforeach
foreach name, program : checked_kernel_tests
  test(name, program, suite: 'cuda-minimal', timeout: 300, kwargs: alone,
    env: {'FERRY_BACKEND': 'cuda', 'FERRY_DISABLE': 'all', 'FERRY_PIN_LIMIT': '256M'})
endforeach

has_stand_in = is_variable('libtest_driver')
limits_dependencies = [test_support]
if has_stand_in
  limits_dependencies += declare_dependency(link_with: libtest_driver, dependencies: cuda_headers)
endif
limits_support = declare_dependency(dependencies: limits_dependencies, include_directories: '..',
  link_with: static_library('limits-support',
    'scenario.c', 'tour.c', has_stand_in ? 'stand_in.c' : 'stand_in_absent.c',
    include_directories: '..', dependencies: limits_dependencies))

test('shrinking', executable('test_shrinking', 'test_shrinking.c', dependencies: limits_support),
  suite: 'limits', timeout: 300)
if has_stand_in
  test('features', executable('test_features', 'test_features.c', dependencies: limits_support),
    suite: 'limits', timeout: 300)
  test('pinning', executable('test_pinning', 'test_pinning.c', dependencies: limits_support),
    suite: 'limits', timeout: 300)
  test('chunks', executable('test_chunks', 'test_chunks.c', dependencies: limits_support),
    suite: 'limits', timeout: 300)
  test('stalls', executable('test_stalls', 'test_stalls.c', dependencies: limits_support),
    suite: 'limits', timeout: 300)
else
  test('features', find_program('sh'), suite: 'limits',
    args: ['-c', 'echo "skipped: the test driver needs the headers of CUDA 13"; exit 77'])
endif
test('info', ferry_command, args: 'info', env: {'CUDA_VISIBLE_DEVICES': ''}, suite: 'limits')

# The runtime's own tests, with their kernels built as C.
if has_stand_in
  on_stand_in = static_library('on-stand-in', 'on_stand_in.c', '../support/access_kernels.c',
    '../support/kernels.c', dependencies: limits_support)
  foreach name : ['copies', 'device_access', 'discard', 'hints', 'transfers']
    test(name + ' with no features', executable(name + '_on_stand_in', '../test_' + name + '.c',
        link_whole: on_stand_in, link_args: '-Wl,--wrap=cuda_launch', dependencies: limits_support),
      suite: 'limits', env: {'FERRY_DISABLE': 'all'}, timeout: 300)
  endforeach
endif

wrapped = []
foreach name : ['malloc', 'calloc', 'aligned_alloc', 'strdup', 'realloc', 'free', 'pthread_create',
                'pthread_join', 'mmap64', 'munmap', 'mprotect', 'memfd_create', 'ftruncate64']
  wrapped += '-Wl,--wrap=' + name
endforeach
test_sweep = executable('test_sweep', 'test_sweep.c', 'failures.c', link_args: wrapped,
  dependencies: limits_support)
# These start first, or the slowest would still be running when all the other tests have ended.
foreach kind : ['allocations', 'mappings', 'driver_calls']
  test('sweep of ' + kind, test_sweep, env: {'TEST_FILTER': kind + '*'},
    suite: ['limits', 'long'], timeout: 900, priority: 1)
endforeach

# Each program is one topic, and TEST_FILTER='pattern*' picks cases out of it.

test_dependencies = [ferry_internal, cmocka, kernel_runtime]
libtest_support = static_library('test-support',
  'support/child.c', 'support/fixture.c', 'support/harness.c',
  'support/stepped.c', 'support/workload.c',
  kernels.process('support/access_kernels.c', 'support/kernels.c'),
  include_directories: 'support',
  dependencies: test_dependencies,
)
test_support = declare_dependency(link_with: libtest_support, dependencies: test_dependencies)

# For tests that only compute. Neither the thread sanitizer nor the size of a page can affect them.
on_one_thread = ['unit', 'one-thread']

# These need no device.
foreach name : ['doorbell', 'frames', 'ledger', 'pager', 'plain_work', 'prefetch_policies', 'sizes']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: test_support),
    suite: 'unit')
endforeach

# These run on the backend that FERRY_BACKEND names.
runtime_tests = {}
test_link_args = {'allocator': ['-Wl,--wrap=arena_pin']}
foreach name : ['allocator', 'bad_input', 'broken_link', 'budget', 'copies', 'cpu_access',
                'device_access', 'discard', 'hints', 'holds', 'overlap', 'policy_effects', 'random', 'settings',
                'signals', 'transfers']
  runtime_tests += {name: executable('test_' + name, 'test_' + name + '.c',
    link_args: test_link_args.get(name, []), dependencies: test_support)}
endforeach

if add_languages('cpp', native: false, required: false)
  runtime_tests += {'array': executable('test_array', 'test_array.c',
    kernels.process('support/array_kernel.cpp'),
    include_directories: 'support', dependencies: test_support)}
else
  test('array', find_program('sh'), suite: 'emulated',
    args: ['-c', 'echo "skipped: no C++ compiler"; exit 77'])
endif

foreach name, program : runtime_tests
  foreach backend : ['emulated', 'cuda']
    test(name, program, suite: backend, kwargs: on_backend[backend])
  endforeach
endforeach

subdir('eviction')
subdir('gpu')
subdir('heap')
subdir('interposer')
subdir('lifecycle')
subdir('limits')
subdir('policies')
subdir('portability')
subdir('process')
subdir('share')
subdir('rewrite')
subdir('store')
subdir('tier')
subdir('trace')
subdir('viewer')

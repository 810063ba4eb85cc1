# A budget that processes share.

share_support = declare_dependency(dependencies: test_support, include_directories: '..',
  link_with: static_library('share-support', 'scratch.c', include_directories: '..',
    dependencies: test_support))

# The sanitizers repeat the suite `emulated`. So does qemu, which cannot start these tests' children.
repeated = meson.is_cross_build() ? 'share' : 'emulated'

share_link_args = {'meeting': ['-Wl,--wrap=geteuid']}
foreach name : ['meeting', 'members', 'rules']
  test('share ' + name, executable('test_' + name, 'test_' + name + '.c',
      link_args: share_link_args.get(name, []), dependencies: share_support),
    suite: name == 'meeting' ? repeated : on_one_thread, timeout: 300)
endforeach

with_workers = ['worker.c', '../limits/stand_in_absent.c']
test_processes = executable('test_processes', 'test_processes.c', with_workers,
  dependencies: share_support)
# In parts, because each process takes a while to start on a GPU.
foreach part, cases : {'handovers': 'a_*', 'stopped': 'work_*', 'busy': 'busy_*',
                       'random': 'four_*', 'total': 'the_driver_*'}
  test('sharing ' + part, test_processes, suite: 'cuda',
    kwargs: on_backend['cuda'] + {'env': {'FERRY_BACKEND': 'cuda', 'TEST_FILTER': cases}})
endforeach
test('sharing', test_processes, suite: 'share', kwargs: on_backend['emulated'])
# One short case. Its workers are killed, so a race must end them at once to be noticed.
test('handover', test_processes, suite: repeated, timeout: 300, env: {
  'FERRY_BACKEND': 'emulated', 'TEST_FILTER': 'a_busy_*', 'TSAN_OPTIONS': 'halt_on_error=1'})
test('sharing command', executable('test_share_command', 'test_command.c', with_workers,
    dependencies: share_support),
  depends: ferry_command, suite: repeated, timeout: 300)

if has_stand_in
  test('sharing', executable('processes_on_stand_in', 'test_processes.c', 'worker.c',
      link_whole: on_stand_in, link_args: '-Wl,--wrap=cuda_launch',
      dependencies: [share_support, limits_support]),
    suite: 'limits', timeout: 300)
endif

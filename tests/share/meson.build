# A budget that processes share.

share_support = declare_dependency(dependencies: test_support, include_directories: '..',
  link_with: static_library('share-support', 'scratch.c', include_directories: '..',
    dependencies: test_support))

share_link_args = {'meeting': ['-Wl,--wrap=geteuid']}
foreach name : ['meeting', 'members', 'rules']
  test('share ' + name, executable('test_' + name, 'test_' + name + '.c',
      link_args: share_link_args.get(name, []), dependencies: share_support),
    suite: 'unit', timeout: 300)
endforeach

with_workers = ['worker.c', '../limits/stand_in_absent.c']
test_processes = executable('test_processes', 'test_processes.c', with_workers,
  dependencies: share_support)
foreach backend : ['emulated', 'cuda']
  test('sharing', test_processes, suite: backend, kwargs: on_backend[backend])
endforeach
test('sharing command', executable('test_share_command', 'test_command.c', with_workers,
    dependencies: share_support),
  env: {'FERRY_BACKEND': 'emulated'}, depends: ferry_command, suite: 'emulated', timeout: 300)

if has_stand_in
  test('sharing', executable('processes_on_stand_in', 'test_processes.c', 'worker.c',
      link_whole: on_stand_in, link_args: '-Wl,--wrap=cuda_launch',
      dependencies: [share_support, limits_support]),
    suite: 'limits', timeout: 300)
endif

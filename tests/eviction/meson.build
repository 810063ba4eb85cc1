policy_subject = declare_dependency(include_directories: '..',
  dependencies: [test_support, replay_device],
  link_with: static_library('subject', 'subject.c', include_directories: '..',
    dependencies: [test_support, replay_device]))
eviction_support = declare_dependency(dependencies: policy_subject,
  link_with: static_library('traces', 'traces.c', dependencies: policy_subject))

foreach name : ['cache_policies', 'default', 'device', 'every_policy', 'gpu_policies', 'models']
  test('eviction_' + name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: eviction_support),
    suite: on_one_thread, timeout: 300)
endforeach

on_runtime = executable('test_on_runtime', 'test_on_runtime.c', dependencies: eviction_support)
foreach backend : ['emulated', 'cuda']
  test('eviction_on_runtime', on_runtime, suite: backend, kwargs: on_backend[backend])
endforeach

test('replay', executable('test_replay', 'test_replay.c', '../trace/recording.c', replay_sources,
    analysis_sources, include_directories: '..', dependencies: [test_support, cc.find_library('m')]),
  suite: 'emulated', env: {'FERRY_BACKEND': 'emulated'}, timeout: 300)
test('replay_command', find_program('replay.sh'), suite: 'unit', timeout: 300,
  args: [ferry_command, files('../trace/version-1.trace')])

executable('time_decisions', 'time_decisions.c', dependencies: replay_device)

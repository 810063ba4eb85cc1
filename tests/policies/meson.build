policy_plugins = [
  shared_module('stride', '../../examples/policy/stride.c', name_prefix: '',
    include_directories: public_include),
]
foreach name, quirk : {'other-abi': 'ABI=2', 'nameless': 'NAME=NULL', 'later': 'APPENDED=0',
                       'too-late': 'APPENDED=1', 'short': 'SIZE=16', 'no-symbol': 'SYMBOL=other',
                       'silent': 'KIND=FERRY_POLICY_EVICT'}
  policy_plugins += shared_module(name, 'plugin.c', name_prefix: '', c_args: '-D' + quirk,
    include_directories: public_include)
endforeach
foreach kind : ['evict', 'prefetch', 'place']
  policy_plugins += shared_module('nonsense-' + kind, 'nonsense.c', name_prefix: '',
    c_args: '-DKIND=FERRY_POLICY_' + kind.to_upper(),
    include_directories: [public_include, '..'])
endforeach

policy_test_support = declare_dependency(dependencies: policy_subject,
  link_with: static_library('policy-rig', 'rig.c', dependencies: policy_subject))

foreach name : ['batching', 'choice', 'distinct', 'launches', 'place', 'prefetch', 'staying']
  test('policy_' + name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: policy_test_support),
    suite: on_one_thread, depends: policy_plugins)
endforeach

test('policy_stages', executable('test_stages', 'test_stages.c', 'plain_model.c',
  dependencies: policy_test_support), suite: on_one_thread)

foreach name : ['effects', 'presets', 'safety', 'usage']
  program = executable('test_' + name, 'test_' + name + '.c', dependencies: policy_test_support)
  foreach backend : ['emulated', 'cuda']
    test('policy_' + name, program, suite: backend, kwargs: on_backend[backend],
      depends: policy_plugins)
  endforeach
endforeach

test('policy_command', find_program('command.sh'), args: ferry_command, suite: 'unit')
if is_variable('policy_table')
  test('policy_table', find_program('table.sh'), args: [policy_table, meson.current_build_dir()],
    suite: 'emulated', timeout: 300, depends: policy_plugins)
endif

benchmark('policy_decisions', executable('time_decisions', 'time_decisions.c',
  dependencies: policy_test_support), timeout: 600)

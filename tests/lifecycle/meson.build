# How threads and processes that use Ferry begin and end.
link_args = {'fork': ['-Wl,--wrap=runtime_create', '-Wl,--wrap=settings_override']}
foreach name : ['cancel', 'exit', 'fork']
  program = executable('test_' + name, 'test_' + name + '.c', include_directories: '..',
    link_args: link_args.get(name, []), dependencies: test_support)
  foreach backend : ['emulated', 'cuda']
    test(name, program, suite: backend, kwargs: on_backend[backend])
  endforeach
endforeach

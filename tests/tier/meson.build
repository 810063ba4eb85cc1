foreach name : ['bad_days', 'closed_streams', 'kills', 'mapped_files', 'sharing', 'spill']
  program = executable('test_tier_' + name, 'test_' + name + '.c', 'scratch.c',
    dependencies: [disk_faults, test_support])
  foreach backend : ['emulated', 'cuda']
    test('tier_' + name, program, suite: backend, kwargs: on_backend[backend])
  endforeach
endforeach

heap_tests = {}
foreach name : ['caches', 'resizing', 'spares']
  heap_tests += {name: executable('test_' + name, 'membarrier.c', 'objects.c', 'other_thread.c',
    'test_' + name + '.c', include_directories: '..', dependencies: test_support)}
  foreach backend : ['emulated', 'cuda']
    test(name, heap_tests[name], suite: backend, kwargs: on_backend[backend])
  endforeach
endforeach
test('spares_no_membarrier', heap_tests['spares'], args: 'no-membarrier', suite: 'emulated',
  env: {'FERRY_BACKEND': 'emulated'}, timeout: 300)

test('maps', executable('test_maps', 'test_maps.c', include_directories: '..',
    dependencies: test_support),
  suite: 'emulated')

test('loading', executable('test_loading', 'test_loading.c', include_directories: '..',
    dependencies: test_support),
  args: libferry, suite: 'emulated', env: {'FERRY_BACKEND': 'emulated'})

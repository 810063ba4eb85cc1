disk_faults = declare_dependency(sources: files('disk_faults.c'), include_directories: ['.', '..'],
  link_args: ['-Wl,--wrap=attempt_gather,--wrap=attempt_is_safe,--wrap=attempt_settle',
              '-Wl,--wrap=fdatasync'])

store_wraps = {
  'lifetime': ['calloc', 'eventfd', 'malloc', 'open64', 'os_reserve', 'os_start_thread'],
  'ring': ['io_uring_queue_init', 'io_uring_register_buffers_update_tag', 'io_uring_submit'],
  'twins': ['process_vm_readv', 'pwrite64'],
  'workers': ['sched_getaffinity'],
}
# A program's argument names the features to do without.
every_engine = {'-ring': [], '-ring-buffered': 'direct-io',
                '-threads': 'io-uring', '-threads-buffered': 'io-uring,direct-io'}
store_tests = {'faults': every_engine, 'files': every_engine, 'lifetime': every_engine,
               'memory': {'': []}, 'extents': {'': []}, 'spill': every_engine,
               'twins': {'': []}, 'workers': {'': []}}
if liburing.found()
  store_tests += {'ring': {'': 'direct-io'}}
endif

foreach name, engines : store_tests
  wraps = []
  foreach symbol : store_wraps.get(name, [])
    wraps += '-Wl,--wrap=' + symbol
  endforeach
  program = executable('test_store_' + name, 'test_' + name + '.c', 'rig.c', link_args: wraps,
    dependencies: [disk_faults, test_support])
  foreach engine, disabled : engines
    test('store_' + name + engine, program, args: disabled, suite: 'unit', timeout: 300)
  endforeach
endforeach

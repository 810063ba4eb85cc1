if not have_cuda
  test('gpu', find_program('sh'), suite: 'cuda',
    args: ['-c', 'echo "skipped: built without the CUDA toolkit"; exit 77'])
  subdir_done()
endif

gpu_tests = {}
foreach name : ['blocked_driver', 'interop', 'plain']
  gpu_tests += {name: executable('test_' + name, kernels.process('test_' + name + '.cu'),
    dependencies: [ferry, kernel_runtime, cmocka], link_language: 'c')}
  test(name, gpu_tests[name], suite: 'cuda', timeout: 120, kwargs: alone)
endforeach

foreach variable : ['CUDA_LAUNCH_BLOCKING', 'CUDA_DEVICE_MAX_CONNECTIONS']
  test('blocked_driver with ' + variable, gpu_tests['blocked_driver'], env: {variable: '1'},
    suite: 'cuda', timeout: 120, kwargs: alone)
endforeach

# Not named test_*, because it must never be started by itself.
unmodified = executable('unmodified', kernels.process('unmodified.cu'),
  dependencies: [kernel_runtime, cmocka], link_language: 'c')
test('unmodified', ferry_command, args: ['run', '--budget', '16M', '--', unmodified],
  depends: libferry_interposer, suite: 'cuda', timeout: 120, kwargs: alone)

cublas = [cc.find_library('cublas', dirs: cuda_libraries, required: false),
          cc.find_library('cublasLt', dirs: cuda_libraries, required: false)]
if cublas[0].found() and cublas[1].found()
  products = executable('products', kernels.process('products.cu'),
    dependencies: [kernel_runtime, cmocka, cublas], link_language: 'c',
    build_rpath: ':'.join(cuda_libraries))
  test('cublas', ferry_command, args: ['run', '--budget', '128M', '--', products],
    depends: libferry_interposer, suite: 'cuda', timeout: 120, kwargs: alone)

  random_plain = executable('random_plain', kernels.process('random_plain.cu'),
    '../support/random_plain.c', include_directories: '..',
    dependencies: [ferry, kernel_runtime, cmocka, cublas], link_language: 'c',
    build_rpath: ':'.join(cuda_libraries))
  foreach name, options : {
    'in small chunks': ['--budget', '24M', '--', random_plain, '3'],
    'in large chunks': ['--budget', '256M', '--', random_plain, '1'],
    'with trusted arguments': ['--budget', '64M', '--trust-arguments', '--', random_plain, '2'],
  }
    # The payoff is so low that nearly every trade seems to pay.
    test('random_plain ' + name, ferry_command, args: ['run', options],
      env: {'FERRY_PLAIN': 'default:payoff=0.01'},
      depends: libferry_interposer, suite: 'cuda', timeout: 300, kwargs: alone)
  endforeach
else
  foreach name : ['cublas', 'random_plain']
    test(name, find_program('sh'), suite: 'cuda',
      args: ['-c', 'echo "skipped: it needs cuBLAS"; exit 77'])
  endforeach
endif

# These three need `ferry run` as well.
rewritten = executable('rewritten', kernels.process('rewritten.cu', 'rewritten_calls.cu'),
  dependencies: [ferry, kernel_runtime, cmocka], link_language: 'c')
rewritten_graphs = executable('rewritten_graphs', kernels.process('rewritten_graphs.cu'),
  dependencies: [ferry, kernel_runtime, cmocka], link_language: 'c')
on_demand_ptx = custom_target(input: 'on_demand_kernels.cu', output: 'on_demand.ptx',
  command: [nvcc, '--ptx', '-arch=compute_75', '@INPUT@', '-o', '@OUTPUT@'])
on_demand = executable('on_demand', kernels.process('on_demand.cu'),
  custom_target(input: on_demand_ptx, output: 'on_demand_ptx.c', capture: true,
    command: [bin2c, '--const', '--padd', '0', '--name', 'on_demand_ptx', '@INPUT@']),
  dependencies: [ferry, kernel_runtime, cmocka, dl], link_language: 'c')

small = {'FERRY_BUDGET': '16M', 'XDG_CACHE_HOME': meson.current_build_dir() / 'cache'}
bare = small + {'FERRY_DISABLE': 'all', 'FERRY_PIN_LIMIT': '512M'}
foreach name, run : {
  'rewritten': [['--checked', rewritten], small + {'FERRY_BLOCK_SIZE': '2M'}],
  'rewritten in small blocks': [['--checked', rewritten], small + {'FERRY_BLOCK_SIZE': '64K'}],
  'rewritten for lack of plain launches': [[rewritten], bare],
  'rewritten_graphs': [['--checked', rewritten_graphs], small],
  'rewritten_graphs for lack of plain launches': [[rewritten_graphs], bare],
  'rewritten_graphs with one connection': [['--checked', rewritten_graphs],
    small + {'CUDA_DEVICE_MAX_CONNECTIONS': '1'}],
  'on_demand': [['--checked', on_demand], small],
  'on_demand from compute_50 with no features': [[on_demand, 'sm_50'], bare],
}
  test(name, ferry_command, args: ['run', run[0]], env: run[1], depends: libferry_interposer,
    suite: 'cuda', timeout: 120, kwargs: alone)
endforeach

nvrtc = cc.find_library('nvrtc', dirs: cuda_libraries, required: false)
if nvrtc.found()
  linked_files = []
  foreach name : ['linked', 'linked_callee']
    linked_files += custom_target(input: name + '.cu', output: name + '.o', depfile: name + '.d',
      command: [nvcc, nvcc_args, '-rdc=true', '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@',
                '-o', '@OUTPUT@'])
  endforeach
  device_link = [nvcc, '-dlink', '-Xcompiler=-fPIC', '-Wno-deprecated-gpu-targets']
  foreach arch : get_option('gpu_arch')
    device_link += '-gencode=arch=compute_@0@,code=sm_@0@'.format(arch)
  endforeach
  linked = executable('linked', linked_files,
    custom_target(input: linked_files, output: 'linked_device.o',
      command: [device_link, '@INPUT@', '-o', '@OUTPUT@']),
    dependencies: [ferry, kernel_runtime, cmocka, dl, nvrtc], link_language: 'c',
    build_rpath: ':'.join(cuda_libraries))
  test('linked', ferry_command, args: ['run', linked], env: bare, depends: libferry_interposer,
    suite: 'cuda', timeout: 120, kwargs: alone)
else
  test('linked', find_program('sh'), suite: 'cuda',
    args: ['-c', 'echo "skipped: it needs NVRTC"; exit 77'])
endif

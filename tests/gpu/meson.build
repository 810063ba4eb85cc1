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

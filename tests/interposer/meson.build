# Black-box tests of `ferry run`, on the test driver. None of them can reach a GPU.
if not have_cuda or cc.get_define('CUDA_VERSION', prefix: '#include <cuda.h>',
                                  dependencies: cuda_headers).to_int() < 13000
  test('interposer', find_program('sh'), suite: 'interposer',
    args: ['-c', 'echo "skipped: the test driver needs the headers of CUDA 13"; exit 77'])
  subdir_done()
endif

subdir('driver')
subdir('blas')
subdir('plugin')

program_basics = declare_dependency(include_directories: '..',
  dependencies: [cuda_headers, dl, threads])
on_test_driver = declare_dependency(link_with: libtest_driver, dependencies: program_basics)

needed = [ferry_command, libferry_interposer, libferry_process, libtest_driver, libplugin,
  executable('ask_managed', 'programs/ask_managed.c', dependencies: program_basics),
  executable('ask_managed_linked', 'programs/ask_managed.c', c_args: '-DLINKED',
    dependencies: on_test_driver),
  executable('ask_static_runtime', 'programs/ask_runtime.c',
    dependencies: [program_basics, kernel_runtime]),
  executable('ask_shared_runtime', 'programs/ask_runtime.c',
    dependencies: [program_basics, cc.find_library('cudart', dirs: cuda_libraries)]),
  executable('managed_program', kernels.process('programs/managed_program.cu'),
    dependencies: kernel_runtime, link_language: 'c'),
  executable('load_plugin', 'programs/load_plugin.c', dependencies: program_basics,
    build_rpath: '$ORIGIN/plugin'),
  executable('use_variables', 'programs/use_variables.c', dependencies: program_basics),
  executable('use_libferry', 'programs/use_libferry.c', dependencies: [program_basics, ferry]),
]

compressed = ['--fatbin', '-Xfatbin=-compress-all']
image_formats = {
  'ptx': ['--ptx', '-arch=compute_75'],
  'cubin': ['--cubin', '-arch=sm_75'],
  'fatbin': ['--fatbin', '--no-compress', '-arch=sm_75'],
  'small-ptx': compressed + ['--compress-mode=size', '-gencode=arch=compute_75,code=compute_75'],
  'small-cubin': compressed + ['--compress-mode=size', '-gencode=arch=compute_75,code=sm_75'],
  'quick-cubin': compressed + ['--compress-mode=speed', '-gencode=arch=compute_75,code=sm_75'],
}
foreach kind, definitions : {'managed': ['-DMANAGED'], 'ordinary': []}
  foreach format, options : image_formats
    needed += custom_target(input: 'programs/counter.cu', output: kind + '.' + format,
      command: [nvcc, definitions, options, '@INPUT@', '-o', '@OUTPUT@'], build_by_default: true)
  endforeach
endforeach

foreach format : ['ptx', 'fatbin']
  needed += custom_target(input: 'programs/variables.cu', output: 'variables.' + format,
    command: [nvcc, image_formats[format], '@INPUT@', '-o', '@OUTPUT@'], build_by_default: true)
endforeach
needed += custom_target(input: 'programs/variables.cu', output: 'variables-uncached.fatbin',
  command: [nvcc, image_formats['fatbin'], '-Xptxas=-dlcm=cg', '@INPUT@', '-o', '@OUTPUT@'],
  build_by_default: true)

foreach format : ['ptx', 'cubin', 'small-ptx', 'small-cubin']
  needed += custom_target(input: 'programs/parameters.cu', output: 'parameters.' + format,
    command: [nvcc, image_formats[format], '@INPUT@', '-o', '@OUTPUT@'], build_by_default: true)
endforeach
runtimes = {'static': kernel_runtime, 'shared': cc.find_library('cudart', dirs: cuda_libraries)}
foreach kind, runtime : runtimes
  needed += shared_module('kernels_@0@_runtime'.format(kind), 'programs/ask_kernel.c',
    kernels.process('programs/parameters.cu'), dependencies: [program_basics, runtime],
    link_args: '-lstdc++', build_rpath: ':'.join(cuda_libraries))
endforeach

libinterposer_support = static_library('interposer-support',
  'support/gpu.c', 'support/kernels.c', 'support/process.c', 'support/scenario.c',
  'support/transfer_kernels.c',
  include_directories: [public_include, private_include],
  dependencies: [program_basics, cmocka])

foreach name : ['allocation', 'bypass', 'cancellation', 'captures', 'command', 'containment',
                'contexts', 'copies', 'frees', 'graphs', 'hints', 'host_functions', 'info',
                'launches', 'mappings', 'newer_cuda', 'policies', 'pools', 'queries', 'races',
                'refusals', 'residency', 'second_device', 'shared_budget', 'spill', 'spinning',
                'stream_memory', 'timing', 'trades']
  test(name, executable('test_' + name, 'test_' + name + '.c', link_with: libinterposer_support,
      include_directories: [public_include, private_include],
      dependencies: [on_test_driver, cmocka]),
    suite: 'interposer', depends: needed, timeout: 600)
endforeach

foreach name : ['parameters', 'releases']
  test(name, executable('test_' + name, 'test_' + name + '.c', link_with: libinterposer_support,
      dependencies: [on_test_driver, cmocka]),
    suite: 'interposer', depends: needed, timeout: 600)
endforeach
test('layouts', executable('test_layouts', 'test_layouts.c', link_with: libinterposer_support,
    objects: libferry_interposer.extract_objects('elf_file.c', 'fatbin.c', 'layouts.c', 'map.c'),
    dependencies: [program_basics, rewriter, cmocka]),
  suite: 'interposer', depends: needed)

libtwins = static_library('twins', 'support/twins.c', '../../src/kernels/builtin.c',
  '../../src/base/error.c', '../../src/trace/reader.c', '../../src/trace/text.c',
  include_directories: [public_include, private_include], dependencies: program_basics)
checked_tests = {}
foreach name : ['checked', 'checked_graphs']
  checked_tests += {name: executable('test_' + name, 'test_' + name + '.c',
    link_with: [libtwins, libinterposer_support],
    include_directories: [public_include, private_include], dependencies: [on_test_driver, cmocka])}
  test(name, checked_tests[name], suite: 'interposer', depends: needed, timeout: 600)
endforeach
test('kernel_cache', executable('test_kernel_cache', 'test_kernel_cache.c',
    link_with: libinterposer_support, dependencies: [on_test_driver, cmocka]),
  suite: 'interposer', depends: [needed, checked_tests['checked']], timeout: 600)

ptxas = find_program(import('fs').parent(bin2c.full_path()) / 'ptxas')
nvrtc = cc.find_library('nvrtc', dirs: cuda_libraries, required: false)
relocatable = []
foreach name, options : {'librelocatable.so': [], 'libuncached.so': ['-Xptxas=-dlcm=cg']}
  relocatable += custom_target(output: name, build_by_default: true,
    input: ['programs/relocatable.cu', 'programs/relocatable_callee.cu', 'programs/keep_image.c'],
    command: [nvcc, '-rdc=true', '-arch=sm_90', '--shared', '-Xcompiler=-fPIC', options,
              '@INPUT@', '-o', '@OUTPUT@'])
endforeach
foreach name, more : {
  'recipes': declare_dependency(dependencies: nvrtc, compile_args: nvrtc.found() ? '-DHAVE_NVRTC' : []),
  'variables': declare_dependency(compile_args: '-DPTXAS="@0@"'.format(ptxas.full_path())),
}
  test(name, executable('test_' + name, 'test_' + name + '.c', 'support/twins.c',
      '../../src/kernels/builtin.c', link_with: libinterposer_support,
      include_directories: [public_include, private_include],
      dependencies: [on_test_driver, cmocka, more], build_rpath: ':'.join(cuda_libraries)),
    suite: 'interposer', depends: [needed, relocatable], timeout: 600)
endforeach
if not nvrtc.found()
  test('recipes from NVRTC', find_program('sh'), suite: 'interposer',
    args: ['-c', 'echo "skipped: it needs NVRTC"; exit 77'])
endif

entry_points = find_program('entry_points.py')
test('entry_points', entry_points, args: [libferry_interposer, cuda_directories['include']],
  suite: 'interposer')
test('entry_points of the newest toolkit', entry_points, args: [libferry_interposer, '--newest'],
  suite: ['interposer', 'long'], timeout: 600)

# Ferry knows PyTorch's allocator by the name of its library.
libpool_library = shared_library('c10_cuda', 'programs/pool_library.c',
  dependencies: on_test_driver)
test('virtual_memory', executable('test_virtual_memory', 'test_virtual_memory.c',
    link_with: [libinterposer_support, libpool_library],
    include_directories: [public_include, private_include],
    dependencies: [on_test_driver, cmocka]),
  suite: 'interposer', depends: needed, timeout: 600)

linked_tests = {'ranges': [], 'random_plain': ['../support/random_plain.c']}
foreach name, more : linked_tests
  test(name, executable('test_' + name, 'test_' + name + '.c', more,
      link_with: [libinterposer_support, libblas], dependencies: [on_test_driver, cmocka, ferry]),
    suite: 'interposer', depends: needed, timeout: 600)
endforeach

blas_tests = {'products': [libblas], 'trust': [libblas], 'shelf': [libblas], 'blas_loading': []}
foreach name, linked : blas_tests
  test(name, executable('test_' + name, 'test_' + name + '.c',
      link_with: [libinterposer_support, linked], dependencies: [on_test_driver, cmocka]),
    suite: 'interposer', depends: [needed, libblas_shim, libblas_user, libbundled_blas_user],
    timeout: 600)
endforeach

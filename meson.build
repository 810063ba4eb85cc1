project('ferry', 'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=c11', 'cpp_std=c++17', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', language: 'c')
public_include = include_directories('include')
threads = dependency('threads')
dl = cc.find_library('dl', required: false)
liburing = dependency('liburing', version: '>= 2.2', required: get_option('io_uring'))
lz4 = dependency('liblz4', required: get_option('lz4'))
xxhash_header = dependency('libxxhash', version: '>= 0.8').partial_dependency(compile_args: true)
libraries = [liburing, lz4, xxhash_header]

# nvcc is run directly: meson's CUDA language would make the toolkit a requirement.
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
have_cuda = nvcc.found()

# kernels.process('file.c') gives a kernel file's object for both backends, and a program that has
# such objects depends on kernel_runtime. Without nvcc the file is plain C, for the emulated device.
if have_cuda
  cuda_directories = {}
  foreach kind : ['bin', 'include', 'lib']
    found = run_command('scripts/cuda_directory', nvcc.full_path(), kind, check: false)
    assert(found.returncode() == 0, found.stderr().strip())
    cuda_directories += {kind: found.stdout().strip()}
  endforeach
  bin2c = find_program(cuda_directories['bin'] / 'bin2c')
  cuda_libraries = [cuda_directories['lib']]
  cuda_headers = declare_dependency(compile_args: ['-isystem', cuda_directories['include']])

  cuda_version = cc.get_define('CUDA_VERSION', prefix: '#include <cuda.h>',
                               dependencies: cuda_headers).to_int()

  nvcc_args = ['-x', 'cu', '-std=c++17', '-O3', '-Xcompiler=-fPIC,-Wall,-Wextra',
               '-Wno-deprecated-gpu-targets', '-I' + meson.current_source_dir() / 'include']
  # For sm_90, it crashes the assemblers of CUDA 11.8 and 12.0.
  if cuda_version >= 13000
    nvcc_args += '-lineinfo'
  endif
  if get_option('werror')
    nvcc_args += ['-Werror=all-warnings', '-Xcompiler=-Werror']
  endif
  foreach arch : get_option('gpu_arch')
    nvcc_args += '-gencode=arch=compute_@0@,code=sm_@0@'.format(arch)
  endforeach
  nvcc_args += '-gencode=arch=compute_@0@,code=compute_@0@'.format(get_option('gpu_arch')[-1])

  kernels = generator(nvcc, output: '@BASENAME@.o', depfile: '@BASENAME@.d',
    arguments: nvcc_args + ['@EXTRA_ARGS@', '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@',
                            '-o', '@OUTPUT@'])
  kernel_runtime = declare_dependency(dependencies: [
    cc.find_library('cudart_static', dirs: cuda_libraries),
    cc.find_library('rt'), dl, threads,
  ], link_args: '-lstdc++')
else
  kernels = generator(find_program('ln'), output: '@PLAINNAME@',
    arguments: ['-srf', '@INPUT@', '@OUTPUT@'])
  kernel_runtime = declare_dependency()
endif

# Tests on a GPU take turns. They go last, because each waits for all tests before it to end.
alone = {'is_parallel': false, 'priority': -1}
on_backend = {
  'emulated': {'env': {'FERRY_BACKEND': 'emulated'}, 'timeout': 300},
  'cuda': {'env': {'FERRY_BACKEND': 'cuda'}, 'timeout': 300} + alone,
}

subdir('policies')
subdir('src')
subdir('src/process')
subdir('src/rewrite')
subdir('src/interposer')
subdir('src/text')
subdir('src/replay')
subdir('src/analysis')
subdir('src/viewer')
subdir('src/cli')
if get_option('python')
  subdir('python')
endif

install_subdir('include/ferry', install_dir: get_option('includedir'))

# Spelt out, because nvcc refuses the -pthread that meson would write.
private_libraries = ['-lpthread', '-ldl']
private_libraries += liburing.found() ? '-luring' : []
private_libraries += lz4.found() ? '-llz4' : []
import('pkgconfig').generate(name: 'ferry',
  description: 'One pointer for the CPU and the GPU, paged in user space',
  libraries: ['-L${libdir}', '-lferry'], libraries_private: private_libraries)
# A wheel has no place for these, and meson-python 0.12 ignores install tags.
if not get_option('python')
  install_man('man/ferry.1', 'man/ferry.3')
  subdir('cmake')
endif

# The first is also the default.
meson.override_dependency('ferry', ferry, static: false)
meson.override_dependency('ferry', ferry_static, static: true)

if get_option('programs') and not meson.is_subproject()
  subdir('examples')
  subdir('bench')
  subdir('lessons')
endif
cmocka = dependency('cmocka', required: get_option('tests').disable_auto_if(meson.is_subproject()))
if cmocka.found()
  subdir('tests')
endif

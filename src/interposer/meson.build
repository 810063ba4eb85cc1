if not have_cuda
  subdir_done()
endif

transfer_fatbin = custom_target(input: 'transfer_kernels.cu', output: 'transfer.fatbin',
  depfile: 'transfer.d',
  command: [nvcc, nvcc_args, '-I' + meson.current_source_dir() / '..', '-MD', '-MF', '@DEPFILE@',
            '--fatbin', '@INPUT@', '-o', '@OUTPUT@'])
transfer_image = custom_target(input: transfer_fatbin, output: 'transfer_image.c', capture: true,
  command: [bin2c, '--const', '--type', 'longlong',
            '--name', 'transfer_image', '@INPUT@'])

# -Bsymbolic: the wrappers that it hands out are its own, whoever else defines their names.
libferry_interposer = shared_library('ferry-interposer',
  'arguments.c',
  'arrays.c',
  'blas.c',
  'bracket.c',
  'bypass.c',
  'chunks.c',
  'contexts.c',
  'copies.c',
  'devices.c',
  'dlsym.S',
  'driver.c',
  'elf_file.c',
  'embedded.c',
  'executables.c',
  'fatbin.c',
  'fills.c',
  'graphs.c',
  'hints.c',
  'host_functions.c',
  'host_memory.c',
  'image.c',
  'launch.c',
  'layouts.c',
  'lookup.c',
  'map.c',
  'memory.c',
  'modules.c',
  'nodes.c',
  'objects.c',
  'old_launches.c',
  'older_drivers.c',
  'origins.c',
  'pools.c',
  'products.c',
  'queries.c',
  'ranges.c',
  'reservations.c',
  'serving.c',
  'sharing.c',
  'stream_memory.c',
  'summary.c',
  'symbols.c',
  'textures.c',
  'timing.c',
  'transfer.c',
  'transfer_module.c',
  'transfer_nodes.c',
  'virtual_memory.c',
  '../base/host_memory.c',
  '../base/size.c',
  transfer_image,
  include_directories: include_directories('..'),
  dependencies: [ferry, cuda_headers, rewriter, xxhash_header, threads, dl],
  gnu_symbol_visibility: 'hidden',
  link_args: ['-Wl,-Bsymbolic', '-Wl,-z,nodelete', '-Wl,-z,now',
              '-Wl,--version-script=' + meson.current_source_dir() / 'versions.map'],
  link_depends: 'versions.map',
  # Link-time optimisation would lose the symbol versions of blas.c.
  override_options: ['b_lto=false'],
  install: true,
  install_rpath: '$ORIGIN',
)

# On a GPU, run both under `ferry run` before any program that allocates managed memory.
if get_option('programs') and not meson.is_subproject()
  check_interposed = kernels.process('../../tests/gpu/check_interposed.cu')
  check_interposed_static = executable('check_interposed_static', check_interposed,
    dependencies: kernel_runtime, link_language: 'c')
  check_interposed_shared = executable('check_interposed_shared', check_interposed,
    dependencies: [cc.find_library('cudart', dirs: cuda_libraries), dl],
    link_args: '-lstdc++', link_language: 'c', build_rpath: ':'.join(cuda_libraries))
endif

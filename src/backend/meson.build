sources += files('backend.c', 'emulated.c', 'features.c', 'notice.c', 'probe.c')

if have_cuda
  builtin_fatbin = custom_target(input: '../kernels/builtin.c', output: 'builtin.fatbin',
    depfile: 'builtin.d',
    command: [nvcc, nvcc_args, '-I' + meson.current_source_dir() / '..', '-MD', '-MF', '@DEPFILE@',
              '--fatbin', '@INPUT@', '-o', '@OUTPUT@'])
  sources += custom_target(input: builtin_fatbin, output: 'builtin_image.h', capture: true,
    command: [bin2c, '--const', '--static', '--type', 'longlong',
              '--name', 'builtin_image', '@INPUT@'])
  sources += files('cuda_device.c', 'cuda_driver.c', 'cuda_features.c', 'cuda_mapper.c',
                   'cuda_plain_marks.c', 'cuda_queue.c')
  dependencies += cuda_headers
else
  sources += files('cuda_absent.c')
endif

# Both are loaded into every program under `ferry run`, which need not have a sanitizer's runtime.
preload_options = ['b_sanitize=none']

# The C library's headers must not rename or inline the functions that are wrapped. Their
# attributes also make gcc warn of the aliases, and of looking at the address of an output buffer.
libferry_process = shared_library('ferry-process',
  'actions.c',
  'borrowing.c',
  'cross_memory.c',
  'exit.c',
  'files.c',
  'guard.c',
  'io.c',
  'lending.c',
  'libc.c',
  'library.c',
  'masks.c',
  'message.c',
  'old_signals.c',
  'sockets.c',
  'staging.c',
  'stdio_tables.c',
  'timers.c',
  c_args: ['-U_FILE_OFFSET_BITS', '-U_FORTIFY_SOURCE',
           cc.get_supported_arguments('-Wno-missing-attributes', '-Wno-maybe-uninitialized')],
  include_directories: [public_include, include_directories('..')],
  dependencies: [threads, dl],
  gnu_symbol_visibility: 'hidden',
  # Before glibc 2.34, timer_create is in librt, which a program may load late and out of sight.
  link_args: ['-Wl,-Bsymbolic', '-Wl,-z,nodelete', '-Wl,-z,now',
              '-Wl,--push-state,--no-as-needed,-lrt,--pop-state'],
  override_options: preload_options,
  install: true,
)

libferry_no_cuda = shared_library('ferry-no-cuda', 'no_cuda.c',
  override_options: preload_options,
  install: true,
)

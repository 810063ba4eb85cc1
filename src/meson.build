sources = files(
  'api/brackets.c',
  'api/budget.c',
  'api/check.c',
  'api/copy.c',
  'api/exit.c',
  'api/files.c',
  'api/hints.c',
  'api/hold.c',
  'api/label.c',
  'api/lifecycle.c',
  'api/memory.c',
  'api/pinning.c',
  'api/products.c',
  'api/promise.c',
  'api/reservations.c',
  'api/sharing.c',
  'api/rewritten.c',
  'api/shelf.c',
  'api/stats.c',
  'api/streams.c',
  'api/timing.c',
  'base/arrays.c',
  'base/bitset.c',
  'base/error.c',
  'base/host_memory.c',
  'base/os.c',
  'base/pattern.c',
  'base/size.c',
  'kernels/builtin.c',
  'runtime/admission.c',
  'runtime/budget.c',
  'runtime/launch.c',
  'runtime/map_lane.c',
  'runtime/operands.c',
  'runtime/pool.c',
  'runtime/pool_files.c',
  'runtime/runtime.c',
  'runtime/service.c',
  'runtime/settings.c',
  'runtime/stream.c',
  'runtime/table.c',
  'runtime/transfer.c',
  'stopwatch/stopwatch.c',
  'work/ledger.c',
) + policy_sources
private_include = include_directories('.', '../policies')
dependencies = [threads, dl, libraries]

subdir('backend')
subdir('backing')
subdir('heap')
subdir('host')
subdir('pager')
subdir('policy')
subdir('share')
subdir('space')
subdir('store')
subdir('trace')

# Tests link this, to reach the parts that the shared library hides.
libferry_internal = static_library('ferry-internal', sources,
  include_directories: [public_include, private_include],
  dependencies: dependencies,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
ferry_internal = declare_dependency(link_with: libferry_internal, dependencies: dependencies,
  include_directories: [public_include, private_include])

# Never unloaded, because the fault handler and the service threads outlive a dlclose.
version_script = meson.current_source_dir() / 'ferry.map'
libferry = shared_library('ferry',
  link_whole: libferry_internal,
  link_args: ['-Wl,--version-script=' + version_script, '-Wl,-z,nodelete', '-Wl,-z,now'],
  link_depends: version_script,
  dependencies: [threads, dl, libraries],
  version: meson.project_version(),
  install: true,
)
ferry = declare_dependency(link_with: libferry, include_directories: public_include)

# An archive ignores visibility, so the objects are linked into one, whose hidden names then become
# local. The compiler knows which objcopy suits its target. Link-time IR would escape objcopy.
objcopy = find_program(
  run_command(cc.cmd_array(), '-print-prog-name=objcopy', check: true).stdout().strip(), 'objcopy')
prelink_args = cc.get_id() == 'gcc' ? ['-flinker-output=nolto-rel'] : []
if get_option('b_lto')
  prelink_args += '-flto'
endif
prelinked = custom_target(input: libferry_internal, output: 'prelinked.o',
  command: [cc.cmd_array(), prelink_args, '-r', '-nostdlib', '-o', '@OUTPUT@',
            '-Wl,--whole-archive', '@INPUT@', '-Wl,--no-whole-archive'])
libferry_static = static_library('ferry',
  custom_target(input: prelinked, output: 'ferry.o',
    command: [objcopy, '--localize-hidden', '@INPUT@', '@OUTPUT@']),
  pic: true,
  install: not get_option('python'),
)
ferry_static = declare_dependency(link_with: libferry_static, include_directories: public_include,
  dependencies: [threads, dl, libraries], link_args: ['-Wl,-z,nodelete', '-Wl,-z,now'])

# The command finds the interposer relative to itself, so an installation can be moved.
libdir_from_bindir = run_command('realpath', '--canonicalize-missing', '--no-symlinks',
  '--relative-to', get_option('prefix') / get_option('bindir'),
  get_option('prefix') / get_option('libdir'), check: true).stdout().strip()

# Building the command alone must not leave `ferry run` without what it preloads.
preloaded = [libferry_process, libferry_no_cuda]
if have_cuda
  preloaded += libferry_interposer
endif

# A replay spends its time in calls between the pager's small functions. So unless this is a debug
# build, the command has its own copy of them, inlined across files and without assertions. The
# tests' replays use the library's copy, which checks the invariants at every move. Vector loads of
# fields that were just stored one by one would stall.
paging_sources = pager_sources + backing_sources + files('../base/bitset.c', '../space/protection.c',
                                       '../trace/reader.c')
for_speed = get_option('optimization') in ['0', 'g'] ? [] : [
  'b_ndebug=true', 'b_lto=@0@'.format(cc.has_link_argument('-flto'))]

ferry_command = executable('ferry',
  'files.c',
  'info.c',
  'main.c',
  'policies.c',
  'preload.c',
  'program.c',
  'ps.c',
  'replay.c',
  'report.c',
  'rewrite.c',
  'run.c',
  'view.c',
  '../interposer/elf_file.c',
  analysis_sources, paging_sources, replay_sources, viewer_sources,
  c_args: ['-DFERRY_VERSION="@0@"'.format(meson.project_version()),
           '-DLIBDIR_FROM_BINDIR="@0@"'.format(libdir_from_bindir),
           cc.get_supported_arguments('-finline-limit=1000', '--param=inline-unit-growth=100',
                                      '-fno-tree-vectorize')],
  dependencies: [ferry_internal, rewriter, cc.find_library('m')],
  override_options: for_speed,
  link_depends: preloaded,
  install: true,
)

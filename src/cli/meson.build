# The command finds the interposer relative to itself, so an installation can be moved.
libdir_from_bindir = run_command('realpath', '--canonicalize-missing', '--no-symlinks',
  '--relative-to', get_option('prefix') / get_option('bindir'),
  get_option('prefix') / get_option('libdir'), check: true).stdout().strip()

# Building the command alone must not leave `ferry run` without what it preloads.
preloaded = [libferry_process, libferry_no_cuda]
if not is_disabler(get_variable('libferry_interposer', disabler()))
  preloaded += libferry_interposer
endif

ferry_command = executable('ferry',
  'files.c',
  'info.c',
  'main.c',
  'policies.c',
  'preload.c',
  'program.c',
  'replay.c',
  'report.c',
  'run.c',
  'view.c',
  '../interposer/elf_file.c',
  analysis_sources, replay_sources, viewer_sources,
  c_args: ['-DFERRY_VERSION="@0@"'.format(meson.project_version()),
           '-DLIBDIR_FROM_BINDIR="@0@"'.format(libdir_from_bindir)],
  dependencies: [ferry_internal, cc.find_library('m')],
  link_depends: preloaded,
  install: true,
)

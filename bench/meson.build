commit_header = vcs_tag(input: 'commit.h.in', output: 'commit.h', fallback: 'unknown',
  command: ['git', 'rev-parse', 'HEAD'])

# Optimised in every build type, so that the CPU's side of a baseline is as quick as it can be.
optimised = ['optimization=3']
bench_dependencies = [ferry_internal, kernel_runtime, cc.find_library('m')]
libworkloads = static_library('workloads', 'workloads/problem.c',
  kernels.process('workloads/dense.c', 'workloads/scattered.c', 'workloads/sparse.c',
                  'workloads/sweeps.c'),
  include_directories: ['workloads', public_include, private_include],
  override_options: optimised,
)
bench_support = declare_dependency(dependencies: bench_dependencies,
  link_with: static_library('bench-support',
    'support.c', 'workloads/contest.c', 'workloads/recording.c', 'workloads/trial.c',
    replay_sources, kernels.process('kernels.c'),
    link_with: libworkloads,
    include_directories: 'workloads',
    dependencies: bench_dependencies,
    override_options: optimised,
  ))

executable('ferry-bench',
  'allocator.c', 'fresh.c', 'main.c', 'overhead.c', 'policies.c', 'programs.c', 'sharing.c',
  'stages.c', 'throughput.c', 'tier.c', 'update.c', commit_header,
  link_depends: libferry,
  dependencies: bench_support,
  override_options: optimised,
)
policy_table = executable('policy-table',
  'policy_table/main.c', 'policy_table/replays.c', 'policy_table/speeds.c',
  commit_header, dependencies: bench_support)

bench_cmocka = dependency('cmocka', required: get_option('tests'))
if bench_cmocka.found()
  test_workloads = executable('test_workloads', 'workloads/test_workloads.c',
    '../tests/support/harness.c',
    include_directories: '../tests', dependencies: [bench_support, bench_cmocka])
  foreach backend : ['emulated', 'cuda']
    test('workloads', test_workloads, suite: [backend, 'long'], kwargs: on_backend[backend])
  endforeach
endif

if have_cuda
  executable('passes', kernels.process('passes.cu'), dependencies: kernel_runtime,
    link_language: 'c')
  executable('launch-time', kernels.process('launch_time.cu'), dependencies: kernel_runtime,
    link_language: 'c')
  # These are slow to compile, so only bench/run asks for them.
  executable('rewritten-work',
    kernels.process('rewritten.cu', extra_args: '-I' + meson.project_source_root() / 'src'),
    link_with: libworkloads, dependencies: [ferry, kernel_runtime, cc.find_library('m')],
    link_language: 'c', build_by_default: false)
  executable('thrust-sort', kernels.process('thrust_sort.cu'), dependencies: kernel_runtime,
    link_language: 'c', build_by_default: false)
endif

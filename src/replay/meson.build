simulator_sources = files('frames.c', 'simulator.c')
# For tests of policies.
simulator = declare_dependency(dependencies: ferry_internal,
  link_with: static_library('simulator', simulator_sources, dependencies: ferry_internal))

replay_sources = simulator_sources + files(
  'belady.c',
  'input.c',
  'layout.c',
  'numbers.c',
  'progress.c',
  'replay.c',
  'source.c',
  'trace_steps.c',
)
replay_sources += text_sources

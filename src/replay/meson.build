device_source = files('device.c')
# For tests of policies.
replay_device = declare_dependency(dependencies: ferry_internal,
  link_with: static_library('replay-device', device_source, dependencies: ferry_internal))

replay_sources = device_source + files(
  'belady.c',
  'input.c',
  'layout.c',
  'progress.c',
  'replay.c',
  'text_steps.c',
  'trace_steps.c',
)
replay_sources += text_sources

version_1_trace = meson.current_source_dir() / 'version-1.trace'
trace_support = declare_dependency(include_directories: '..', dependencies: test_support,
  link_with: static_library('trace-support', 'fuzz.c', 'recording.c', analysis_sources,
    include_directories: '..', dependencies: test_support),
  compile_args: '-DVERSION_1_TRACE="@0@"'.format(version_1_trace))
on_emulated_device = {'FERRY_BACKEND': 'emulated'}

foreach name : ['analysis', 'prompts', 'reader']
  test('trace_' + name,
    executable('test_trace_' + name, 'test_' + name + '.c', dependencies: trace_support),
    suite: 'unit', timeout: 300)
endforeach

foreach name : ['findings', 'recording']
  program = executable('test_trace_' + name, 'test_' + name + '.c', dependencies: trace_support)
  foreach backend : ['emulated', 'cuda']
    test('trace_' + name, program, suite: backend, kwargs: on_backend[backend])
  endforeach
endforeach

test('trace_writer',
  executable('test_trace_writer', 'test_writer.c', dependencies: trace_support,
    link_args: '-Wl,--wrap=posix_fallocate64'),
  suite: 'emulated', env: on_emulated_device, timeout: 300)

test('trace_report', find_program('test_report.py'), args: [ferry_command, version_1_trace],
  suite: 'unit', timeout: 300)

if have_nvtx
  nvtx_tool = shared_module('nvtx_tool', 'nvtx_tool.c', dependencies: cuda_headers)
  test('trace_nvtx', executable('test_trace_nvtx', 'test_nvtx.c', dependencies: trace_support),
    env: on_emulated_device + {'NVTX_INJECTION64_PATH': nvtx_tool.full_path()},
    depends: nvtx_tool, suite: 'emulated', timeout: 300)
else
  test('trace_nvtx', find_program('sh'), suite: 'emulated',
    args: ['-c', 'echo "skipped: this build has no NVTX headers"; exit 77'])
endif

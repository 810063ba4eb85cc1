# Black-box tests of a process that has Ferry in it. A sanitizer would wrap the same calls.
if get_option('b_sanitize') != 'none'
  test('process', find_program('sh'), suite: 'process',
    args: ['-c', 'echo "skipped: these need a build without sanitizers"; exit 77'])
  subdir_done()
endif

process_includes = [public_include, private_include, include_directories('..')]
# The harness needs it, but it must not hide the shared library's messages.
libprocess_errors = static_library('process-errors', '../../src/base/error.c',
  c_args: '-Dferry_last_error=harness_last_error', include_directories: process_includes)
libprocess_support = static_library('process-support',
  'support.c', '../support/child.c', '../support/harness.c', '../../src/base/os.c',
  include_directories: process_includes, dependencies: cmocka)
process_support = declare_dependency(link_with: [libprocess_support, libprocess_errors],
  include_directories: process_includes, dependencies: [ferry, cmocka, threads, dl, cc.find_library('rt')])

streams = declare_dependency()
if add_languages('cpp', native: false, required: false)
  streams = declare_dependency(sources: 'streams.cpp', compile_args: '-DHAS_CPP')
endif

process_needs = [ferry_command] + preloaded

process_tests = {}
foreach name : ['children', 'cross_memory', 'endings', 'files', 'handlers', 'masks', 'sockets',
                'stdio']
  process_tests += {name: [executable('test_' + name, 'test_' + name + '.c',
    dependencies: [process_support, name == 'stdio' ? [streams] : []]), []]}
endforeach

subject_options = ['debug=true', 'optimization=0']
process_needs += [
  executable('subject', 'subject.c', dependencies: [ferry, dl], override_options: subject_options),
  executable('subject_static', 'subject.c', dependencies: ferry_static),
]
if cc.links('int main(void) { return 0; }', args: '-fsanitize=address', name: 'AddressSanitizer')
  process_needs += executable('subject_asan', 'subject.c', dependencies: [ferry, dl],
    c_args: '-fsanitize=address', link_args: '-fsanitize=address',
    override_options: subject_options)
endif
foreach name : ['asan', 'cores', 'gdb', 'linking', 'no_interposer']
  process_tests += {name: [find_program('tools'), [name, meson.project_build_root()]]}
endforeach

foreach name, command : process_tests
  foreach suite, backend : {'process': 'emulated', 'cuda': 'cuda'}
    if backend == 'emulated' or name != 'no_interposer'
      test(name, command[0], args: command[1], suite: suite, depends: process_needs,
        kwargs: on_backend[backend])
    endif
  endforeach
endforeach

container_needs = [
  shared_library('made-up-proc', 'made_up_proc.c', dependencies: dl),
  executable('memory_sizes', 'memory_sizes.c', dependencies: [ferry, dl]),
  get_variable('libtest_driver', []),
]
test('containers', find_program('containers'), args: meson.project_build_root(), suite: 'process',
  depends: [ferry_command] + preloaded + container_needs, timeout: 300)

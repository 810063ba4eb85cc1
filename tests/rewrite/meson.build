if not have_cuda
  test('rewrite', find_program('sh'), suite: 'unit',
    args: ['-c', 'echo "skipped: built without the CUDA toolkit"; exit 77'])
  subdir_done()
endif

forms = custom_target(input: 'forms.ptx', output: 'forms.c', capture: true,
  command: [bin2c, '--const', '--padd', '0', '--name', 'forms_ptx', '@INPUT@'])
test('rewrite', executable('test_rewrite', 'test_rewrite.c', 'fuzz.c', forms,
    include_directories: '..', dependencies: [rewriter, test_support]),
  suite: 'unit', timeout: 300)

if cuda_version >= 12030
  test('rewrite_command', find_program('command.sh'),
    args: [ferry_command, executable('apart', 'apart.c', dependencies: rewriter), nvcc.full_path()],
    suite: 'unit', timeout: 300)
else
  test('rewrite_command', find_program('sh'), suite: 'unit',
    args: ['-c', 'echo "skipped: it assembles PTX of CUDA 12.3"; exit 77'])
endif

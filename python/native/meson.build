binaries = [
  [libferry, 'libferry.so.0', 'native'],
  [ferry_command, 'ferry', 'native/cli'],
  [libferry_process, 'libferry-process.so', 'native/process'],
  [libferry_no_cuda, 'libferry-no-cuda.so', 'native/process'],
]
if have_cuda
  binaries += [[libferry_interposer, 'libferry-interposer.so', 'native/interposer']]
endif

# Copies, because a wheel holds no symbolic links and installing a target drops its search path.
foreach binary : binaries
  custom_target('wheel-' + binary[1], input: binary[0], output: binary[1],
    command: [find_program('cp'), '@INPUT@', '@OUTPUT@'],
    install: true, install_dir: package_dir / binary[2], install_tag: 'python-runtime')
endforeach

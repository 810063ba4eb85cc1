rewrite_sources = files('analysis.c', 'checks.c', 'instructions.c', 'loops.c', 'managed.c',
                        'merge.c', 'module.c', 'pieces.c', 'rewrite.c', 'stash.c', 'statements.c',
                        'tokens.c', 'twins.c', 'window.c')

if have_cuda
  foreach name, options : {'protocol_ptx': [], 'protocol_before_volta': ['-DBEFORE_VOLTA']}
    compiled = custom_target(input: 'protocol.cu', output: name + '.ptx', depfile: name + '.d',
      command: [nvcc, options, '-std=c++17', '-O3', '-rdc=true', '-arch=compute_75', '--ptx',
                '-I' + meson.project_source_root() / 'include',
                '-I' + meson.project_source_root() / 'src', '-MD', '-MF', '@DEPFILE@',
                '@INPUT@', '-o', '@OUTPUT@'])
    rewrite_sources += custom_target(input: compiled, output: name + '.c', capture: true,
      command: [bin2c, '--const', '--padd', '0', '--name', name, '@INPUT@'])
  endforeach
else
  rewrite_sources += files('protocol_absent.c')
endif

rewriter = declare_dependency(include_directories: [public_include, private_include],
  link_with: static_library('ferry-rewrite', rewrite_sources,
    include_directories: [public_include, private_include],
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ))

# Builds tests/driver. Programs find it as they find the real one, so it has a directory to itself.
driver_sources = []
foreach name : ['allocations', 'capture', 'copies', 'device', 'entry', 'events', 'graphs',
                'handles', 'launches', 'linker', 'managed', 'misbehaviour', 'modules', 'page_table',
                'pointers', 'pools', 'stream_memory', 'streams', 'versions', 'virtual_memory']
  driver_sources += files('../../driver' / name + '.c')
endforeach

libtest_driver = shared_library('cuda', driver_sources,
  include_directories: '../..',
  dependencies: [cuda_headers, dl, threads],
  gnu_symbol_visibility: 'hidden',
  # Like the real driver, it hands out its own functions, whatever has been preloaded.
  # versions.c writes to the symbol table, which therefore must not share a page with code.
  link_args: ['-Wl,-Bsymbolic', '-Wl,-z,nodelete', '-Wl,-z,separate-code'],
  soversion: '1',
)

example_support = static_library('example-support',
  'example.c',
  'graph_file/edges.c',
  'graph_file/fields.c',
  'graph_file/graph_file.c',
  'graph_file/spreadsheet.c',
  'graph_file/thousands.c',
  text_sources,
  include_directories: text_include,
  dependencies: ferry,
)

foreach name : ['vector-add', 'stencil', 'linked-list', 'graph', 'histogram']
  executable(name, kernels.process(name.underscorify() + '.c'),
    link_with: example_support,
    dependencies: [ferry, kernel_runtime],
  )
endforeach

if add_languages('cpp', native: false, required: false)
  executable('std-vector', kernels.process('std_vector.cpp'),
    link_with: example_support,
    dependencies: [ferry, kernel_runtime],
  )
endif

shared_module('stride', 'policy/stride.c', name_prefix: '', include_directories: public_include)

# A stand-in for cuBLAS and cuBLASLt, and a second copy under another name, as wheels bundle them.
blas_versions = meson.current_source_dir() / 'versions.map'
blas_options = {
  'include_directories': '../..',
  'dependencies': cuda_headers,
  'link_args': '-Wl,--version-script=' + blas_versions,
  'link_depends': blas_versions,
  'link_with': libtest_driver,
}
libblas = shared_library('stand-in-blas', 'library.c', kwargs: blas_options)
libbundled_blas = shared_library('bundled-blas', 'library.c', c_args: '-DBUNDLED',
  kwargs: blas_options)
libblas_user = shared_module('blas-user', 'user.c', include_directories: '../..',
  dependencies: cuda_headers, link_with: libblas)
libbundled_blas_user = shared_module('bundled-blas-user', 'user.c', include_directories: '../..',
  dependencies: cuda_headers, link_with: libbundled_blas)
libblas_shim = shared_module('blas-shim', 'shim.c', include_directories: '../..',
  dependencies: cuda_headers)

# The wheel. Its binaries keep the layout of the build's src directory, so that they find each
# other as they do there.

python = import('python').find_installation(pure: false)
package_dir = python.get_install_dir() / 'ferry'

python.install_sources(
  'ferry/__init__.py',
  'ferry/__main__.py',
  'ferry/_allocations.py',
  'ferry/_array.py',
  'ferry/_binaries.py',
  'ferry/_dlpack.py',
  'ferry/_driver.py',
  'ferry/_errors.py',
  'ferry/_files.py',
  'ferry/_frameworks.py',
  'ferry/_hints.py',
  'ferry/_layout.py',
  'ferry/_library.py',
  'ferry/_ranks.py',
  'ferry/_runtime.py',
  'ferry/_write_back.py',
  'ferry/py.typed',
  subdir: 'ferry',
)

subdir('native')

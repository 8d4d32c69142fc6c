public_headers = include_directories('../../include')
libhutch = shared_library(
  'hutch', 'client.c', 'reply.c', 'requests.c', 'server.c', 'task.c',
  version: meson.project_version(),
  c_args: '-DHUTCH_PROGRAM="@0@"'.format(get_option('prefix') / get_option('bindir') / 'hutch'),
  include_directories: [source_root, public_headers],
  dependencies: [jansson, sodium, dependency('threads')],
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'hutch.map',
  link_depends: 'hutch.map',
  install: true,
)
install_headers('../../include/hutch.h')
import('pkgconfig').generate(libhutch, description: 'Runs code that a model wrote in a sandbox')

executable('judge', '../../examples/c-library/judge.c', include_directories: public_headers, link_with: libhutch)

# Each name is a file, test_NAME.c.
unit_tests = [
  'audit',
  'io',
  'json',
  'limits',
  'network',
  'path',
  'provenance',
  'text',
  'tiers',
  'toolchain',
]

foreach name : unit_tests
  test(name, executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [core, cmocka]))
endforeach
test('broker', executable('test_broker', 'test_broker.c', dependencies: [broker, cmocka]))

test(
  'library',
  executable(
    'test_library', 'test_library.c',
    c_args: '-DBUILT_PROGRAM="@0@"'.format(hutch.full_path()),
    include_directories: [source_root, public_headers],
    link_with: libhutch,
    dependencies: [cmocka, dependency('threads')],
  ),
  depends: hutch,
  env: {
    'SANDBOX': '24',
    'XDG_CONFIG_HOME': meson.current_build_dir() / 'config',
    'XDG_STATE_HOME': meson.current_build_dir() / 'state',
  },
  timeout: 120,
)

# Each name is a file, test_NAME.c.
unit_tests = [
  'io',
  'json',
  'limits',
  'network',
  'path',
  'provenance',
  'text',
  'toolchain',
]

foreach name : unit_tests
  test(name, executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [core, cmocka]))
endforeach
test('broker', executable('test_broker', 'test_broker.c', dependencies: [broker, cmocka]))

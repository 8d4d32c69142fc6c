# Debian 12 has llhttp only as sources, in node-llhttp.
llhttp = dependency('libllhttp', required: false)
if not llhttp.found()
  llhttp_headers = include_directories('/usr/share/include/llhttp', is_system: true)
  llhttp = declare_dependency(
    include_directories: llhttp_headers,
    link_with: static_library(
      'llhttp', '/usr/share/llhttp/api.c', '/usr/share/llhttp/http.c', '/usr/share/llhttp/llhttp.c',
      include_directories: llhttp_headers,
      c_args: '-w',
    ),
  )
endif

broker_dependencies = [core, llhttp, dependency('openssl', version: '>=3.0'), dependency('threads')]
broker = declare_dependency(
  dependencies: broker_dependencies,
  link_with: static_library(
    'broker',
    'confine.c', 'http.c', 'http_reader.c', 'http_writer.c', 'job.c', 'relay.c', 'tls.c', 'tool.c', 'vault.c',
    dependencies: broker_dependencies,
  ),
)
broker_main = files('main.c')
call_main = files('call.c', '../base/fd.c')

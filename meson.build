project(
  'hutch', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu11', 'buildtype=debugoptimized', 'warning_level=2', 'b_pie=true'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DHUTCH_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wshadow', '-Wformat=2', '-Wvla', '-Wstrict-prototypes', '-Wmissing-prototypes',
    '-Wno-format-nonliteral', '-Wno-unused-parameter', '-Wno-missing-field-initializers',
    '-fstack-protector-strong', '-fstack-clash-protection', '-ffunction-sections',
  ),
  language: 'c',
)
if get_option('optimization') != '0' and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,--gc-sections', language: 'c')

if not cc.has_header('linux/landlock.h')
  error('the headers of Linux 5.13 or later are needed: install a wheel instead (docs/how-to/install.md)')
endif
if not cc.has_header_symbol('sys/pidfd.h', 'pidfd_open') # glibc 2.36
  add_project_arguments('-include', meson.current_source_dir() / 'src/base/old_libc.h', language: 'c')
endif
if get_option('bundled')
  add_project_arguments('-DHUTCH_BUNDLED', language: 'c')
endif

# What a wheel installs as data lands in the environment's top folder, beside bin/.
top_folder = get_option('wheel') ? get_option('datadir') : ''
helper_folder = top_folder / 'libexec/hutch'

source_root = include_directories('src')
# What is optional and cannot be built here, with what it needs.
left_out = {}

jansson = dependency('jansson', version: '>=2.13')
sodium = dependency('libsodium')
pcre2 = dependency('libpcre2-8')
nettle = dependency('nettle')
zlib = dependency('zlib')
libraries = [jansson, sodium, pcre2, nettle, zlib]

# Fedora and its kin package a static libc apart, and no static jansson at all.
empty_program = 'int main(void) { return 0; }'
has_static_libc = cc.links(empty_program, args: '-static', name: 'static libc')
has_archives = cc.links(
  empty_program,
  args: ['-static-pie', '-ljansson', '-lsodium', '-lpcre2-8', '-lnettle', '-lz'],
  name: 'static libraries',
)
if has_archives
  # Linked in, since each library that a helper loads slows its launch.
  pcre2 = dependency('libpcre2-8', static: true)
  nettle = dependency('nettle', static: true)
  zlib = dependency('zlib', static: true)
  libraries = [jansson, sodium, pcre2, nettle, zlib]
endif

# Before the audit, which lists what is built in.
subdir('src/programs/broker/llhttp')
z3 = dependency('z3', required: false)

# Each folder lists its own sources, and may use only the folders above it.
layers = []
headers = []
foreach library : libraries
  headers += library.partial_dependency(compile_args: true)
endforeach
foreach layer : [
  'base', 'schema', 'cell', 'protocol', 'control', 'host', 'tools', 'limits', 'ledger', 'view', 'tiers',
  'instance', 'guard', 'egress', 'jobs', 'episode', 'judge', 'service', 'audit',
]
  subdir('src' / layer)
  layers += static_library(layer, sources, include_directories: source_root, dependencies: headers)
endforeach
core = declare_dependency(link_with: layers, include_directories: source_root, dependencies: libraries)

subdir('src/cli')
launcher = core
# Loading libraries would be an eighth of a whole run. Sanitizers cannot link statically.
if has_archives and get_option('static') and get_option('b_sanitize') == 'none'
  launcher = declare_dependency(
    link_with: layers,
    link_args: '-static-pie',
    include_directories: source_root,
    dependencies: [dependency('jansson', static: true), dependency('libsodium', static: true), pcre2, nettle, zlib],
  )
endif
hutch = executable('hutch', sources, dependencies: launcher, install: true)

subdir('src/programs/broker')
if broker.found()
  executable('hutch-broker', broker_main, dependencies: broker, install: true, install_dir: helper_folder)
else
  left_out += {'network, secrets and host tools': 'need OpenSSL 3 and llhttp'}
endif


# wasmtime's library is found when hutch runs. Sanitizers need calls that the runner gives up.
subdir('src/programs/wasm')
executable(
  'hutch-wasm', sources,
  include_directories: source_root,
  link_with: link_names,
  override_options: ['b_sanitize=none'],
  install: true,
  install_dir: helper_folder,
)

subdir('src/programs/patch')
executable(
  'hutch-patch', sources,
  include_directories: source_root,
  link_args: has_static_libc ? ['-static', '-Wl,--strip-debug'] : [],
  pie: not has_static_libc,
  override_options: ['b_sanitize=none', 'b_pie=false'],
  install: true,
  install_dir: helper_folder,
)

# Static, so that a cell needs nothing else to run them. Sanitizers cannot link statically.
if has_static_libc
  executable(
    'hutch-call', call_main,
    include_directories: source_root,
    link_args: '-static',
    pie: false,
    override_options: ['b_sanitize=none', 'b_pie=false'],
    install: true,
    install_dir: helper_folder,
  )
  subdir('src/programs/guest')
  executable(
    'hutch-guest', sources,
    dependencies: headers,
    include_directories: source_root,
    link_args: ['-static', '-Wl,--strip-debug'],
    pie: false,
    override_options: ['b_sanitize=none', 'b_pie=false'],
    install: true,
    install_dir: helper_folder,
  )
else
  left_out += {'gVisor, microVMs and host tools': 'need a static libc (glibc-static)'}
endif
configure_file(
  input: 'src/programs/guest/unpack-kernel', output: 'unpack-kernel', copy: true,
  install: true, install_dir: helper_folder, install_mode: 'rwxr-xr-x',
)

# A preloaded interpreter's two ends. Neither can take a sanitizer: one has no libc, the other is Python's.
if host_machine.cpu_family() == 'x86_64'
  shared_module(
    'hutch-freeze', 'src/programs/preload/arenas.c', 'src/programs/preload/freeze.c',
    'src/programs/preload/image_writer.c', 'src/programs/preload/sources.c', 'src/programs/preload/workbench.c',
    gnu_symbol_visibility: 'hidden',
    name_prefix: '',
    include_directories: source_root,
    c_args: '-U_FORTIFY_SOURCE', # its longjmp leaves another stack
    override_options: ['b_sanitize=none'],
    install: true,
    install_dir: helper_folder,
  )
  executable(
    'hutch-resume', 'src/programs/preload/resume.c',
    include_directories: source_root,
    c_args: ['-ffreestanding', '-fno-pic', '-fno-stack-protector', '-fno-stack-clash-protection'],
    link_args: ['-static', '-nostdlib', '-Wl,-Ttext-segment=0x10000'],
    pie: false,
    override_options: ['b_sanitize=none', 'b_pie=false'],
    install: true,
    install_dir: helper_folder,
  )
  configure_file(input: 'src/programs/preload/template.py', output: 'hutch-template.py', copy: true, install_dir: helper_folder)
  foreach module : ['hutch_exit.py', 'hutch_unseen.py']
    configure_file(input: 'src/programs/preload' / module, output: module, copy: true, install_dir: helper_folder)
  endforeach
endif

libarchive = dependency('libarchive', required: false)
if libarchive.found()
  subdir('src/programs/unpack')
  executable('hutch-unpack', sources, dependencies: [core, libarchive], install: true, install_dir: helper_folder)
else
  left_out += {'loading and saving images': 'need libarchive (libarchive-dev, libarchive-devel)'}
endif

# The two ends by which Python tests call a candidate in another cell, and what both speak.
foreach script : ['tester.py', 'callee.py', 'plain.py']
  configure_file(input: 'src/programs/bridge' / script, output: 'hutch-' + script, copy: true, install_dir: helper_folder)
endforeach

if z3.found()
  subdir('src/programs/compare')
  executable('hutch-compare', sources, dependencies: [core, z3], install: true, install_dir: helper_folder)
else
  left_out += {'hutch policy compare': 'needs Z3 (libz3-dev, z3-devel)'}
endif

install_data('advisories/starter.json', install_dir: top_folder / 'share/hutch/advisories')
install_data('packaging/container/seccomp.json', 'packaging/container/pod.yaml', install_dir: top_folder / 'share/hutch/container')
install_data('packaging/apparmor/hutch', install_dir: top_folder / 'share/hutch/apparmor')
install_data('packaging/hutch.1', install_dir: top_folder / 'share/man/man1')
install_data('packaging/completions/hutch.bash', rename: 'hutch', install_dir: top_folder / 'share/bash-completion/completions')
install_data('packaging/completions/_hutch', install_dir: top_folder / 'share/zsh/site-functions')

if get_option('wheel')
  subdir('python')
else
  install_subdir('docs', strip_directory: true, install_dir: 'share/doc/hutch')
  subdir('src/lib')
  subdir('tests')

  # Beside hutch, where it finds the same helper programs.
  subdir('eval')
  eval_programs += executable(
    'hutch-ablated', sources,
    objects: hutch.extract_all_objects(recursive: false),
    dependencies: launcher,
    link_args: wraps,
    build_by_default: false,
  )
  alias_target('eval-programs', eval_programs)
endif

summary(left_out, section: 'Left out')

# The rig's programs. `ninja eval-programs` builds them, and nothing installs them.
portable = files('probe/main.c', 'probe/portable.c')
eval_programs = [
  executable(
    'probe', portable, 'probe/native.c', 'probe/network.c',
    link_args: '-static',
    pie: false,
    override_options: ['b_sanitize=none', 'b_pie=false'],
    build_by_default: false,
  ),
  custom_target(
    input: portable,
    output: 'probe.wasm',
    depend_files: 'probe/probe.h',
    command: ['/usr/bin/env', 'clang', '--target=wasm32-wasi', '-D_GNU_SOURCE', '-O1', '-Wl,--strip-debug', '@INPUT@', '-o', '@OUTPUT@'],
  ),
]

wraps = []
foreach name : [
  'cell_spawn', 'cell_start', 'close_range', 'enforce_the_ruleset', 'enter_the_root', 'filter_build',
  'host_paths_derive', 'kill', 'labelled_find', 'mount_proc', 'setdomainname', 'sethostname', 'setns',
  'syscall', 'unshare',
]
  wraps += '-Wl,--wrap=' + name
endforeach
sources = files('ablated.c')

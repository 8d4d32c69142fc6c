# Static, so that a cell needs nothing else to run it. Sanitizers cannot link statically.
executable(
  'probe', 'probe.c', 'bombs.c', 'calls.c', 'doors.c', 'holdings.c', 'look.c',
  include_directories: source_root,
  link_args: '-static',
  pie: false,
  override_options: ['b_sanitize=none', 'b_pie=false'],
)

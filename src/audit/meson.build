# Looked up again whenever a package has changed.
installed = import('fs').exists('/var/lib/dpkg/status') ? ['/var/lib/dpkg/status'] : []
built_in = custom_target(
  'built_in', output: 'built_in.h', command: files('built-in'), capture: true, depend_files: installed,
)
sources = [built_in] + files(
  'audit.c',
  'inventory.c',
  'osv.c',
  'packages.c',
  'ranges.c',
  'survey.c',
  'versions.c',
)

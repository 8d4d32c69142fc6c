sources = files(
  'cell.c',
  'commands.c',
  'filter.c',
  'identity.c',
  'inheritance.c',
  'init.c',
  'landlock.c',
  'network.c',
  'proc.c',
  'syscalls.c',
  'view.c',
)

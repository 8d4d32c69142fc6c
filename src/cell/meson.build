sources = files(
  'cell.c',
  'commands.c',
  'cores.c',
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

sources = files(
  'arena.c',
  'error.c',
  'fd.c',
  'file.c',
  'hash.c',
  'lines.c',
  'loop.c',
  'outlet.c',
  'path.c',
  'stamp.c',
  'suspension.c',
  'text.c',
)

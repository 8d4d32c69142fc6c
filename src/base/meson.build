sources = files(
  'arena.c',
  'error.c',
  'fd.c',
  'file.c',
  'hash.c',
  'lines.c',
  'loop.c',
  'path.c',
  'text.c',
)

sources = files(
  'arena.c',
  'error.c',
  'fd.c',
  'file.c',
  'loop.c',
  'path.c',
  'text.c',
)

sources = files(
  'trace.c',
)

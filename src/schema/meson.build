sources = files(
  'json.c',
)

sources = files(
  'alphabet.c',
  'main.c',
  'patterns.c',
  'unknowns.c',
  'witness.c',
)

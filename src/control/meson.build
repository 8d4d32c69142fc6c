sources = files(
  'match.c',
  'policy.c',
  'provenance.c',
)

sources = files(
  'match.c',
  'network.c',
  'policy.c',
  'provenance.c',
)

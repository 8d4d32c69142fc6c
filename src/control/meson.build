sources = files(
  'bounds.c',
  'furniture.c',
  'manifest.c',
  'match.c',
  'network.c',
  'plan.c',
  'policy.c',
  'preload.c',
  'provenance.c',
  'requests.c',
  'tiers.c',
  'wasm_profile.c',
)

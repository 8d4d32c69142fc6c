sources = files(
  'constraint.c',
  'destination.c',
  'json.c',
  'label.c',
  'pattern.c',
  'policy.c',
  'policy_warnings.c',
)

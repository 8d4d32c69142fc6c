sources = files(
  'constraint.c',
  'json.c',
  'label.c',
  'pattern.c',
  'policy.c',
  'policy_warnings.c',
)

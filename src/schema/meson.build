sources = files(
  'broker_message.c',
  'constraint.c',
  'destination.c',
  'host_tool.c',
  'json.c',
  'label.c',
  'pattern.c',
  'policy.c',
  'policy_warnings.c',
  'secret.c',
)

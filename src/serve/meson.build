sources = files(
  'decisions.c',
  'dispatcher.c',
  'nursery.c',
  'reply.c',
  'session.c',
  'supervisor.c',
)

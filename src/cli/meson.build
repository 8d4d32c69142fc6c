sources = files(
  'batch.c',
  'cli.c',
  'invocation.c',
  'ledger.c',
  'main.c',
  'nursery.c',
  'options.c',
  'out.c',
  'plan.c',
  'run.c',
  'show.c',
  'summary.c',
)

sources = files(
  'backend.c',
  'blueprint.c',
  'container.c',
  'wasm.c',
)

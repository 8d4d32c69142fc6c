/* What a module may import, and which system calls its runner may make: both follow from whether
 * the task grants a folder, a writable one, and the network. */
#pragma once

#include "base/text.h"

#define PREVIEW_1 "wasi_snapshot_preview1"

#define WASM_GROUP_RUNNER "runner"
#define WASM_GROUP_READ "read"
#define WASM_GROUP_WRITE "write"
#define WASM_GROUP_SOCKETS "sockets"

/* Sorted. A function of preview 1 is "MODULE.NAME"; an interface of preview 2 ends in "@0.2". */
struct strings wasm_imports(struct arena *arena, const struct strings *groups);
bool wasm_import_is_among(const struct strings *imports, const char *import);
/* The grant that would allow an import, for a message, or NULL if none would. */
const char *wasm_import_cure(const char *import);

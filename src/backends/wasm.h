/* The Wasm tier, for the cell that compiles a module as well as the one that runs it. */
#pragma once

#include "backends/backend.h"

/* Puts the runner into a cell. */
void wasm_furnish(struct arena *arena, const struct wasm_runtime *runtime,
                  struct blueprint *blueprint);
/* The runner with the first of its arguments. */
struct launch wasm_launch(struct arena *arena, const struct envelope *envelope, const char *job);

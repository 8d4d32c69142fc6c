/* A tier's back end. Every tier runs inside a cell, so the view, the limits, the evidence and the
 * teardown are not its concern: it only says what to start there, and under which profile. */
#pragma once

#include "backends/blueprint.h"
#include "cell/cell.h"

/* What a cell is asked to start. */
struct launch {
    const char *program, *folder;
    struct strings arguments, environment;
};

struct backend {
    /* Adds what the tier needs to a blueprint that already holds the manifest's view. */
    bool (*prepare)(struct arena *arena, const struct plan *plan, struct blueprint *blueprint,
                    struct error *error);
    /* Replaces the candidate's command by the one that runs it. NULL where it starts as it is. */
    void (*wrap)(struct arena *arena, const struct plan *plan, struct launch *launch);
};

extern const struct backend *const backends[TIER_MICROVM + 1];
extern const struct backend wasm_backend, container_backend, gvisor_backend, microvm_backend;

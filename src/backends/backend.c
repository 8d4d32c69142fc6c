#include "backends/backend.h"

static const struct backend *const backends[TIER_MICROVM + 1] = {
    [TIER_WASM] = &wasm_backend,
    [TIER_CONTAINER] = &container_backend,
    [TIER_GVISOR] = &gvisor_backend,
    [TIER_MICROVM] = &microvm_backend,
};

bool backend_find(const struct selection *selection, const struct backend **backend,
                  struct error *error)
{
    *backend = backends[selection->tier];
    return *backend ||
           fail(error, ERROR_UNAVAILABLE,
                "hostility: this task needs the %s tier, which this build of hutch does not have",
                tier_names[selection->tier]);
}

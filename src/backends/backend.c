#include "backends/backend.h"

const struct backend *const backends[TIER_MICROVM + 1] = {
    [TIER_WASM] = &wasm_backend,
    [TIER_CONTAINER] = &container_backend,
    [TIER_GVISOR] = &gvisor_backend,
    [TIER_MICROVM] = &microvm_backend,
};

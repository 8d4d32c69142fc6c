/* The container tier: the candidate is the cell's command, on the host's kernel. */
#include "backends/backend.h"

#include "cell/filter.h"

static bool prepare(struct arena *arena, const struct plan *plan, struct blueprint *blueprint,
                    struct error *error)
{
    blueprint->syscall_groups |= SYSCALLS_NATIVE;
    if (strings_contain(&plan->selection.syscall_groups, NEED_TRACE))
        blueprint->syscall_groups |= SYSCALLS_TRACE;
    return true;
}

const struct backend container_backend = {.prepare = prepare};

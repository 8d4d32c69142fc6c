/* Everything that init needs to build a cell, worked out beforehand so that it only has to act. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How init comes under the cell's limits. */
struct cell_limits {
    int cgroup;   /* a cgroup v2 folder to be cloned into, or -1 */
    int tasks[4]; /* cgroup v1 `tasks` files, open for writing: init writes 0 to each */
    size_t task_count;
    int64_t max_tasks; /* RLIMIT_NPROC inside the cell's user namespace, or 0 to leave it */
};

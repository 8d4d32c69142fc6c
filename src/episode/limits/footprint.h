/* The memory that a cell holds and the kernel cannot drop, as far as /proc shows it: anonymous
 * pages, swap, page tables, the store, memfds and shared memory. Page cache does not count. */
#pragma once

#include <sys/types.h>

#include "episode/limits.h"
#include "episode/limits/census.h"

/* Cheap. They differ by the pages that may be counted twice: shared, or inherited over a fork. */
struct footprint_bounds {
    int64_t least, most;
};

struct footprint_source {
    struct limited_cell cell;
    dev_t shmem_device; /* the kernel's hidden tmpfs, which holds memfds and shared memory */
    /* What hutch itself put in the store, which no cgroup would count either. */
    int64_t copied_bytes;
};

bool footprint_source_open(struct limited_cell cell, struct footprint_source *source,
                           struct error *error);
struct footprint_bounds footprint_estimate(const struct footprint_source *source,
                                           const struct census *census);
/* Counts each page once. The kernel walks every page table for this. */
int64_t footprint_measure(const struct footprint_source *source, const struct census *census);

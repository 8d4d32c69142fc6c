/* The one way out of a cell: a command's evidence, and the sinks that were opened for it. */
#pragma once

#include "episode/episode.h"

struct releasing {
    struct arena *arena;
    struct episode *episode;
    const struct strings *sinks;
    struct execution *execution;
    struct result *result;
    struct label label; /* the cell's, no older than the bytes in hand */
};

/* Before the command starts. `releasing` must outlive it. */
void release_open_streams(struct releasing *releasing);
/* After it has ended: fills in the hashes, the lists, and all that is released or withheld. */
bool release_all(struct releasing *releasing, struct error *error);

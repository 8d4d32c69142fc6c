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
/* After it has ended: fills in the evidence and all that is released or withheld, and notes them in
 * the ledger. `draw` is the cell's so far. */
bool release_all(struct releasing *releasing, struct draw draw, const char *tier,
                 const char *limits_by, struct error *error);

/* One file of an open episode, by its path in the cell, through a `file:` sink of its task. */
bool release_on_request(struct arena *arena, struct episode *episode, const char *path,
                        struct bytes *content, struct error *error);

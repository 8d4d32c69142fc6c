/* The one task of a supervisor under `batch` or `serve`, and the cell that may have been built for
 * it ahead. The task is always resolved afresh, under the config as it then is. The cell is used
 * only if that gives the same manifest, and nothing that it was built from has changed since. */
#pragma once

#include "base/lines.h"
#include "base/stamp.h"
#include "episode/episode.h"

struct assignment {
    struct loop *loop;
    const char *folder; /* where relative paths start unless the task comes with a folder */
    struct config config;
    struct task task;
    struct plan plan;
    struct episode episode;
    struct LIST(struct stamp) stamps; /* of the host's paths in a cell built ahead */
    int mounts;                       /* ready once the host's mount table has changed */
};

/* Waits for the dispatcher's first line, and builds a cell if that is a shape. */
void assignment_start(struct assignment *assignment, struct lines *from, struct observer observer);
/* Fills in `task` and `plan`. `folder` is "" for the usual one. */
bool assignment_plan(struct assignment *assignment, const struct document *document, json_t *task,
                     const char *folder, struct error *error);
/* Destroys a cell that was built ahead and not used. */
void assignment_drop_cell(struct assignment *assignment);

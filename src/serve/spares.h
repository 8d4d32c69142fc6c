/* Supervisors whose cells are built ahead, as a dispatcher keeps them.
 *
 * A task's shape is the part of it that decides its cell, with nothing of the candidate but the
 * program's name. Once two tasks in a row have one shape, a few supervisors are told that shape and
 * build a cell for it. Each is given to one later task of the very same shape, and to no other. */
#pragma once

#include "base/loop.h"
#include "schema/json.h"
#include "serve/nursery.h"

enum { MOST_SPARES = 2 };

struct spares {
    struct loop *loop;
    struct nursery *nursery;
    struct buffer shape; /* the latest, as a line */
    bool repeated;
    int sockets[MOST_SPARES]; /* the oldest first */
    size_t count;
};

/* Leaves `shape` empty for a task that no cell can be built ahead for. `folder` may be NULL. */
void shape_of(json_t *task, json_t *folder, struct buffer *shape);

/* A socket to a supervisor that has been sent its first line: `shape`, or an empty one. -1 with
 * errno if none can be started. */
int spares_take(struct spares *spares, const struct buffer *shape);
void spares_refill(struct spares *spares);
void spares_free(struct spares *spares);

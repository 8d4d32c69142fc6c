/* Supervisors whose cells are built ahead, as a dispatcher keeps them.
 *
 * A task's shape is the part of it that decides its cell, with nothing of the candidate but the
 * program's name. Once a shape has come again, a supervisor or two are told that shape and build a
 * cell for it. Each is given to one later task of the very same shape, and to no other. */
#pragma once

#include "base/loop.h"
#include "schema/json.h"
#include "service/zygote.h"

enum { POOL_SHAPES = 16, SPARES_OF_A_SHAPE = 2 };

struct spares {
    struct buffer shape; /* as a line; empty while this place is free */
    int64_t seen_us;
    size_t wanted;                  /* by the next refill */
    int sockets[SPARES_OF_A_SHAPE]; /* the oldest first */
    size_t count;
};

struct pool {
    struct loop *loop;
    struct zygote *zygote;
    int64_t kept_us;
    struct spares spares[POOL_SHAPES]; /* of the latest shapes */
    const struct spares *latest;
};

/* Leaves `shape` empty for a task that no cell can be built ahead for. `folder` may be NULL. */
void shape_of(json_t *task, json_t *folder, struct buffer *shape);

/* A socket to a supervisor, which may have a cell of that shape. -1 with errno if none can be
 * started. */
int pool_take(struct pool *pool, const struct buffer *shape);
void pool_refill(struct pool *pool);
void pool_free(struct pool *pool);

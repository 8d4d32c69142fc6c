#include "service/pool.h"

#include <sched.h>
#include <stdio.h>

#include "base/fd.h"
#include "service/supervisor.h"

enum { LONGEST_SHAPE = 16 << 10 }; /* a socket takes this much without blocking */

void shape_of(json_t *task, json_t *folder, struct buffer *shape)
{
    static const char *const shaping[] = {"workspace", "tools",     "read",  "write",
                                          "devices",   "hostility", "cpu",   "memory",
                                          "processes", "disk",      "stack", "wall_time"};
    static const char *const particular[] = {"network", "secrets", "labels", "policy"};
    json_t *program = json_array_get(json_object_get(task, "command"), 0);
    array_each (key, particular) {
        json_t *value = json_object_get(task, *key);
        program = json_array_size(value) || json_object_size(value) ? NULL : program;
    }
    if (!program)
        return;
    json_t *kept = json_pack("{s[O]}", "command", program);
    array_each (key, shaping)
        json_object_set(kept, *key, json_object_get(task, *key));
    json_t *whole = json_pack("{so sO*}", "task", kept, "folder", folder);
    json_append_line(shape, whole);
    json_decref(whole);
    if (shape->size > LONGEST_SHAPE)
        buffer_free(shape);
}

static void dismiss(void *context)
{
    struct spares *spares = context;
    while (spares->count)
        fd_close(&spares->sockets[--spares->count]);
}

static void forget(struct pool *pool, struct spares *spares)
{
    loop_remove(pool->loop, dismiss, spares);
    dismiss(spares);
    buffer_free(&spares->shape);
    *spares = (struct spares){0};
}

/* A new shape takes the place of the one that came longest ago. */
static struct spares *find_spares(struct pool *pool, const struct buffer *shape)
{
    struct spares *oldest = pool->spares;
    array_each (spares, pool->spares) {
        if (spares->shape.size && text_equal(spares->shape.data, shape->data))
            return spares;
        oldest = spares->seen_us < oldest->seen_us ? spares : oldest;
    }
    forget(pool, oldest);
    buffer_append(&oldest->shape, shape->data, shape->size);
    return oldest;
}

/* A shape that takes turns with others needs one, and only if it is back before that would go. */
static size_t spares_wanted(const struct pool *pool, const struct spares *spares, int64_t now_us)
{
    if (!spares->seen_us)
        return 0;
    return spares == pool->latest ? SPARES_OF_A_SHAPE : now_us - spares->seen_us < pool->kept_us;
}

int pool_take(struct pool *pool, const struct buffer *shape)
{
    if (!shape->size)
        return zygote_fork(pool->zygote);
    struct spares *spares = find_spares(pool, shape);
    int64_t now_us = monotonic_us();
    spares->wanted = spares_wanted(pool, spares, now_us);
    spares->seen_us = now_us;
    pool->latest = spares;
    if (!spares->count)
        return zygote_fork(pool->zygote);
    int oldest = spares->sockets[0];
    memmove(spares->sockets, spares->sockets + 1, --spares->count * sizeof oldest);
    return oldest;
}

static int start_building(const struct pool *pool, const struct spares *spares)
{
    SCOPED_FD socket = zygote_fork(pool->zygote);
    return socket >= 0 && dprintf(socket, "0 " ORDER_BUILD_AHEAD " 0 %s", spares->shape.data) > 0
               ? fd_take(&socket)
               : -1;
}

void pool_refill(struct pool *pool)
{
    array_each (spares, pool->spares) {
        if (!spares->wanted)
            continue;
        sched_yield(); /* whoever was just sent a reply may be waiting for this core */
        for (int socket;
             spares->count < spares->wanted && (socket = start_building(pool, spares)) >= 0;)
            spares->sockets[spares->count++] = socket;
        spares->wanted = 0;
        loop_remove(pool->loop, dismiss, spares);
        loop_at(pool->loop, monotonic_us() + pool->kept_us, dismiss, spares);
    }
}

void pool_free(struct pool *pool)
{
    array_each (spares, pool->spares)
        forget(pool, spares);
}

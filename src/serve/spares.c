#include "serve/spares.h"

#include "base/fd.h"

enum {
    KEPT_US = 2000000,
    LONGEST_SHAPE = 16 << 10, /* a socket takes this much without blocking */
};

void shape_of(json_t *task, json_t *folder, struct buffer *shape)
{
    static const char *const shaping[] = {"workspace", "tools", "read",   "write",     "devices",
                                          "hostility", "cpu",   "memory", "processes", "disk"};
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
    loop_remove(spares->loop, dismiss, spares);
    while (spares->count)
        fd_close(&spares->sockets[--spares->count]);
}

static int hatch(const struct spares *spares, const char *first_line)
{
    SCOPED_FD socket = nursery_hatch(spares->nursery);
    return socket >= 0 && fd_write_all(socket, first_line, strlen(first_line)) ? fd_take(&socket)
                                                                               : -1;
}

int spares_take(struct spares *spares, const struct buffer *shape)
{
    if (!shape->size)
        return hatch(spares, "\n");
    spares->repeated = spares->shape.size && text_equal(spares->shape.data, shape->data);
    if (!spares->repeated) {
        dismiss(spares);
        spares->shape.size = 0;
        buffer_append(&spares->shape, shape->data, shape->size);
    }
    if (!spares->count)
        return hatch(spares, "\n");
    int oldest = spares->sockets[0];
    memmove(spares->sockets, spares->sockets + 1, --spares->count * sizeof oldest);
    return oldest;
}

void spares_refill(struct spares *spares)
{
    if (!spares->repeated)
        return;
    spares->repeated = false;
    for (int socket;
         spares->count < MOST_SPARES && (socket = hatch(spares, spares->shape.data)) >= 0;)
        spares->sockets[spares->count++] = socket;
    loop_remove(spares->loop, dismiss, spares);
    loop_at(spares->loop, monotonic_us() + KEPT_US, dismiss, spares);
}

void spares_free(struct spares *spares)
{
    dismiss(spares);
    buffer_free(&spares->shape);
}

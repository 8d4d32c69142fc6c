/* Finds the folder of this process's own cgroup. The mount table has to be read for that: in a
 * container, what is mounted is often a subtree, and /proc/self/cgroup still gives whole paths. */
#include "episode/limits/cgroup.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/path.h"

enum { TABLE_MAX_BYTES = 64 << 20 };

static bool read_lines(struct arena *arena, const char *path, struct strings *lines,
                       struct error *error)
{
    struct bytes content;
    if (!file_read(arena, path, TABLE_MAX_BYTES, &content, error)) {
        error->kind = ERROR_UNAVAILABLE;
        return false;
    }
    *lines = text_split(arena, content.data, "\n");
    return true;
}

bool cgroup_view_read(struct arena *arena, struct cgroup_view *view, struct error *error)
{
    return read_lines(arena, "/proc/self/cgroup", &view->memberships, error) &&
           read_lines(arena, "/proc/self/mountinfo", &view->mounts, error);
}

static bool lists(struct arena *arena, const char *commas, const char *word)
{
    if (!strstr(commas, word))
        return false;
    struct strings words = text_split(arena, commas, ",");
    return strings_contain(&words, word);
}

/* A line is ID:CONTROLLERS:PATH. */
static const char *own_path(struct arena *arena, const struct cgroup_view *view,
                            const char *controller)
{
    list_each (line, &view->memberships) {
        const char *first = strchr(*line, ':');
        const char *second = first ? strchr(first + 1, ':') : NULL;
        if (!second)
            continue;
        const char *controllers = text_copy(arena, first + 1, (size_t)(second - first - 1));
        if (*controller ? lists(arena, controllers, controller) : !*controllers)
            return second + 1;
    }
    return NULL;
}

/* The mount table writes a space as \040, and so on. */
static const char *unescape(struct arena *arena, const char *field)
{
    char *text = text_copy(arena, field, strlen(field));
    char *end = text;
    for (const char *at = field; *at; at++) {
        if (*at == '\\' && strspn(at + 1, "01234567") >= 3) {
            *end++ = (char)strtol(text_copy(arena, at + 1, 3), NULL, 8);
            at += 3;
        } else {
            *end++ = *at;
        }
    }
    *end = '\0';
    return text;
}

/* A line is ID PARENT DEVICE ROOT MOUNT OPTIONS... - TYPE SOURCE OPTIONS. */
static bool mounts_hierarchy(struct arena *arena, const char *line, const char *controller)
{
    const char *type = strstr(line, *controller ? " - cgroup " : " - cgroup2 ");
    return type && (!*controller || lists(arena, strrchr(type, ' ') + 1, controller));
}

bool cgroup_locate(struct arena *arena, const struct cgroup_view *view, const char *controller,
                   struct cgroup_place *place)
{
    enum { ROOT = 3, MOUNT = 4 };
    const char *path = own_path(arena, view, controller);
    if (!path || path_has_component(path, ".."))
        return false;
    /* Last first: a later mount may cover an earlier one. */
    for (size_t i = view->mounts.count; i-- > 0;) {
        if (!mounts_hierarchy(arena, view->mounts.items[i], controller))
            continue;
        struct strings fields = text_split(arena, view->mounts.items[i], " ");
        const char *rest =
            fields.count > MOUNT ? path_below(unescape(arena, fields.items[ROOT]), path) : NULL;
        if (!rest)
            continue;
        place->mount = unescape(arena, fields.items[MOUNT]);
        place->folder = *rest ? path_join(arena, place->mount, rest) : place->mount;
        return true;
    }
    return false;
}

#include "host/mounts.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"

enum { TABLE_MAX_BYTES = 64 << 20 };

/* The table writes a space as \040, and so on. */
static const char *unescape(char *field)
{
    char *end = field;
    for (const char *at = field; *at; at++) {
        bool escaped = *at == '\\' && strspn(at + 1, "01234567") >= 3;
        *end++ = (char)(escaped ? strtol((char[]){at[1], at[2], at[3], '\0'}, NULL, 8) : *at);
        at += escaped ? 3 : 0;
    }
    *end = '\0';
    return field;
}

/* A line is ID PARENT DEVICE ROOT PATH OPTIONS... - TYPE SOURCE OPTIONS. */
bool mounts_parse(struct arena *arena, char *table, struct mounts *mounts, struct error *error)
{
    enum { DEVICE = 2, ROOT, PATH, FIELDS };
    for (char *line; (line = strtok_r(table, "\n", &table));) {
        char *type = strstr(line, " - "), *fields[FIELDS];
        const char *options = strrchr(line, ' ');
        array_each (field, fields)
            *field = strsep(&line, " ");
        if (!type || !line)
            return fail(error, ERROR_INTERNAL, "cannot understand the mount table");
        type += strlen(" - ");
        list_push(arena, mounts,
                  {fields[DEVICE], unescape(fields[ROOT]), unescape(fields[PATH]),
                   strsep(&type, " "), options + 1});
    }
    return true;
}

bool mounts_list(struct arena *arena, struct mounts *mounts, struct error *error)
{
    struct bytes table;
    return file_read(arena, "/proc/self/mountinfo", TABLE_MAX_BYTES, &table, error) &&
           mounts_parse(arena, (char *)table.data, mounts, error);
}

/* Where `path` would be if `from` were at `to`. NULL if it lies elsewhere. */
static const char *moved(struct arena *arena, const char *path, const char *from, const char *to)
{
    const char *rest = path_below(from, path);
    return rest ? path_tidy(arena, path_join(arena, to, rest)) : NULL;
}

/* Either may be hidden by a later mount. */
static bool are_one_file(const char *a, const char *b)
{
    struct stat first, second;
    return lstat(a, &first) == 0 && lstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

struct strings mounts_other_names(struct arena *arena, const struct mounts *mounts,
                                  const char *path)
{
    struct strings names = {0};
    list_each (own, mounts) {
        const char *inner =
            path_covers(path, own->path) ? own->root : moved(arena, path, own->path, own->root);
        list_each (other, mounts) {
            if (!inner || other == own || !text_equal(other->device, own->device))
                continue;
            const char *shared = path_covers(inner, other->root) ? other->root : inner;
            const char *name = moved(arena, shared, other->root, other->path);
            if (name && !path_covers(path, name) &&
                are_one_file(name, moved(arena, shared, own->root, own->path)))
                list_push(arena, &names, name);
        }
    }
    paths_drop_covered(&names);
    return names;
}

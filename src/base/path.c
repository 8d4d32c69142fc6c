#include "base/path.h"

#include <fnmatch.h>
#include <stdlib.h>

const char *paths_covering(const struct strings *folders, const char *path)
{
    list_each (folder, folders)
        if (path_covers(*folder, path))
            return *folder;
    return NULL;
}

const char *path_join(struct arena *arena, const char *folder, const char *path)
{
    if (path[0] == '/' || !folder[0])
        return path;
    if (!path[0])
        return folder;
    char *joined = arena_alloc(arena, strlen(folder) + strlen(path) + 2);
    stpcpy(stpcpy(stpcpy(joined, folder), text_ends_with(folder, "/") ? "" : "/"), path);
    return joined;
}

const char *path_parent(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return ".";
    return slash == path ? "/" : text_copy(arena, path, (size_t)(slash - path));
}

const char *path_tidy(struct arena *arena, const char *path)
{
    char *tidy = arena_alloc(arena, strlen(path) + 1);
    char *start = tidy + (path[0] == '/'), *end = start;
    tidy[0] = path[0] == '/' ? '/' : '\0';
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 1 && path[0] == '.')
            continue;
        if (end > start)
            *end++ = '/';
        end = mempcpy(end, path, length);
    }
    return tidy;
}

bool path_has_component(const char *path, const char *name)
{
    for (size_t length; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        if (length == strlen(name) && strncasecmp(path, name, length) == 0)
            return true;
    }
    return false;
}

static int rank(char character)
{
    return character == '/' ? 1 : (unsigned char)character * 2;
}

int path_compare(const char *a, const char *b)
{
    for (; *a && *a == *b; a++)
        b++;
    return rank(*a) - rank(*b);
}

static int compare_items(const void *a, const void *b)
{
    return path_compare(*(const char *const *)a, *(const char *const *)b);
}

void paths_drop_covered(struct strings *paths)
{
    if (paths->count < 2)
        return;
    qsort(paths->items, paths->count, sizeof *paths->items, compare_items);
    size_t kept = 1;
    for (size_t i = 1; i < paths->count; i++)
        if (!path_covers(paths->items[kept - 1], paths->items[i]))
            paths->items[kept++] = paths->items[i];
    paths->count = kept;
}

/* Only the latest `**` is ever retried, so the cost is at most the product of the two lengths. */
bool path_matches(const char *pattern, const char *path)
{
    SCOPED_ARENA(scratch);
    struct strings wanted = text_split(scratch, pattern, "/");
    struct strings parts = text_split(scratch, path, "/");
    size_t want = 0, retry_want = 0, retry_part = 0;
    for (size_t part = 0; part < parts.count;) {
        if (want < wanted.count && text_equal(wanted.items[want], "**")) {
            retry_want = ++want;
            retry_part = part;
        } else if (want < wanted.count && fnmatch(wanted.items[want], parts.items[part], 0) == 0) {
            want++;
            part++;
        } else if (retry_want) {
            want = retry_want;
            part = ++retry_part;
        } else {
            return false;
        }
    }
    return want == wanted.count;
}

/* Only the pattern's leading components need to match. */
bool path_could_lead_to(const char *pattern, const char *folder)
{
    SCOPED_ARENA(scratch);
    for (const char *slash = pattern; (slash = strchr(slash + 1, '/'));)
        if (path_matches(text_copy(scratch, pattern, (size_t)(slash - pattern)), folder))
            return true;
    return strstr(pattern, "**") && (text_after(pattern, "**") || path_matches(pattern, folder));
}

#include "host/trace.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "base/path.h"

enum { MAX_LINKS = 40 }; /* the kernel's own bound */

struct walk {
    struct observations *observations;
    struct links *links;
    int links_left;
    char real[PATH_MAX]; /* empty for the root */
    mode_t mode;
};

static bool fail_with(int cause)
{
    errno = cause;
    return false;
}

static bool walk_path(struct walk *walk, const char *path);

static bool follow_link(struct walk *walk, size_t folder_length)
{
    char buffer[PATH_MAX];
    ssize_t length = readlink(walk->real, buffer, sizeof buffer);
    if (length < 0)
        return false;
    if (walk->links_left-- == 0)
        return fail_with(ELOOP);
    const char *target = text_copy(walk->observations->arena, buffer, (size_t)length);
    if (walk->links)
        list_push(walk->observations->arena, walk->links,
                  {text_copy(walk->observations->arena, walk->real, strlen(walk->real)), target});
    walk->real[folder_length] = '\0';
    return walk_path(walk, target);
}

static bool walk_name(struct walk *walk, const char *name, size_t length)
{
    size_t folder_length = strlen(walk->real);
    if (length == 1 && name[0] == '.')
        return true;
    if (length == 2 && name[0] == '.' && name[1] == '.') {
        if (folder_length)
            *strrchr(walk->real, '/') = '\0';
        return true;
    }
    if (folder_length + length + 2 > sizeof walk->real)
        return fail_with(ENAMETOOLONG);
    walk->real[folder_length] = '/';
    *(char *)mempcpy(walk->real + folder_length + 1, name, length) = '\0';
    walk->mode = (mode_t)observe(walk->observations, SEEN_ENTRY, walk->real).mode;
    return walk->mode && (!S_ISLNK(walk->mode) || follow_link(walk, folder_length));
}

static bool walk_path(struct walk *walk, const char *path)
{
    if (!bytes_are_utf8(bytes_of(path)))
        return fail_with(EILSEQ);
    if (path[0] == '/')
        walk->real[0] = '\0';
    walk->mode = 0; /* until a name is looked up */
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (walk->mode && !S_ISDIR(walk->mode))
            return fail_with(ENOTDIR);
        walk->mode = 0;
        if (!walk_name(walk, path, length))
            return false;
    }
    return true;
}

const char *trace_observed(struct observations *observations, const char *path, struct links *links)
{
    struct walk walk = {.observations = observations, .links = links, .links_left = MAX_LINKS};
    if (!walk_path(&walk, path))
        return NULL;
    return walk.real[0] ? text_copy(observations->arena, walk.real, strlen(walk.real)) : "/";
}

bool trace_path(struct arena *arena, const char *path, struct links *links, struct traced *traced)
{
    traced->real =
        trace_observed(&(struct observations){arena, .are_incomplete = true}, path, links);
    return traced->real && lstat(traced->real, &traced->status) == 0;
}

#include "host/trace.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "base/path.h"

enum { MAX_LINKS = 40 }; /* the kernel's own bound */

struct walk {
    struct arena *arena;
    struct links *links;
    int links_left;
    char real[PATH_MAX]; /* empty for the root */
    struct stat status;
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
    const char *target = text_copy(walk->arena, buffer, (size_t)length);
    if (walk->links)
        list_push(walk->arena, walk->links,
                  {text_copy(walk->arena, walk->real, strlen(walk->real)), target});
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
    return lstat(walk->real, &walk->status) == 0 &&
           (!S_ISLNK(walk->status.st_mode) || follow_link(walk, folder_length));
}

static bool walk_path(struct walk *walk, const char *path)
{
    if (!bytes_are_utf8(bytes_of(path)))
        return fail_with(EILSEQ);
    if (path[0] == '/')
        walk->real[0] = '\0';
    walk->status.st_mode = 0; /* until a name is looked up */
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (walk->status.st_mode && !S_ISDIR(walk->status.st_mode))
            return fail_with(ENOTDIR);
        walk->status.st_mode = 0;
        if (!walk_name(walk, path, length))
            return false;
    }
    return true;
}

bool trace_path(struct arena *arena, const char *path, struct links *links, struct traced *traced)
{
    struct walk walk = {.arena = arena, .links = links, .links_left = MAX_LINKS};
    if (!walk_path(&walk, path))
        return false;
    traced->real = walk.real[0] ? text_copy(arena, walk.real, strlen(walk.real)) : "/";
    traced->status = walk.status;
    return walk.status.st_mode || lstat(traced->real, &traced->status) == 0;
}

#include "host/helper.h"

#include <limits.h>
#include <stdlib.h>

#include "base/path.h"

const char *helper_path(struct arena *arena, const char *name)
{
    static const char *const folders[] = {".", "../libexec/hutch"};
    char self[PATH_MAX], found[PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        return NULL;
    array_each (folder, folders) {
        const char *path = text_format(arena, "%s/%s/%s", path_parent(arena, self), *folder, name);
        if (realpath(path, found))
            return text_format(arena, "%s", found);
    }
    return NULL;
}

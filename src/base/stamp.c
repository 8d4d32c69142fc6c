#include "base/stamp.h"

struct stamp stamp_take(const char *path)
{
    struct stamp stamp = {path};
    return stat(path, &stamp.status) == 0 ? stamp : (struct stamp){path};
}

bool stamp_holds(const struct stamp *stamp)
{
    const struct stat then = stamp->status, now = stamp_take(stamp->path).status;
    return now.st_dev == then.st_dev && now.st_ino == then.st_ino && now.st_mode == then.st_mode &&
           now.st_size == then.st_size && now.st_ctim.tv_sec == then.st_ctim.tv_sec &&
           now.st_ctim.tv_nsec == then.st_ctim.tv_nsec;
}

/* Enough about a path to tell later whether it has been changed, replaced, made or removed. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

struct stamp {
    const char *path;
    struct stat status; /* zero if there was nothing */
};

struct stamp stamp_take(const char *path);
bool stamp_holds(const struct stamp *stamp);

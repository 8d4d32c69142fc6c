/* Paths as text. Nothing here looks at a file system. */
#pragma once

#include "base/text.h"

/* What is left of `path` below `folder`: "" if they are the same, NULL if it lies elsewhere. */
static inline const char *path_below(const char *folder, const char *path)
{
    const char *rest = text_after(path, text_equal(folder, "/") ? "" : folder);
    if (!rest || (*rest && *rest != '/'))
        return NULL;
    return *rest ? rest + 1 : rest;
}

static inline bool path_covers(const char *folder, const char *path)
{
    return path_below(folder, path) != NULL;
}

static inline const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The first of `folders` that covers `path`, or NULL. */
const char *paths_covering(const struct strings *folders, const char *path);
/* `path` itself if it is absolute. */
const char *path_join(struct arena *arena, const char *folder, const char *path);
const char *path_parent(struct arena *arena, const char *path);
/* Without `.` and repeated or trailing slashes. `..` stays: only the file system knows its way. */
const char *path_tidy(struct arena *arena, const char *path);
/* Whether any component of `path` is `name`, in any case. */
bool path_has_component(const char *path, const char *name);
/* Orders as strcmp does, but puts what is in a folder directly after the folder. */
int path_compare(const char *a, const char *b);
/* Sorts by path_compare() and drops each path that another covers. */
void paths_drop_covered(struct strings *paths);
/* A shell pattern, component by component; a component `**` stands for any number of them. */
bool path_matches(const char *pattern, const char *path);
/* Whether anything in `folder` could match `pattern`. */
bool path_could_lead_to(const char *pattern, const char *folder);

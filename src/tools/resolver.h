/* The state of one resolution, and its only ways to look at the host and to grant a part of it.
 *
 * Trust has two marks. A file is `hostile` if a candidate could have written it: it is in the cell
 * already, and what it says is only a wish. A path is `steered` if something hostile chose where it
 * leads, by a link, a shebang or a setting: it may reach an installed program and nothing else. */
#pragma once

#include "host/trace.h"
#include "tools/catalogue.h"
#include "tools/elf.h"
#include "tools/request.h"

/* Bounds the looking for one tool, in bytes of paths followed. A hostile program could otherwise
 * have each of its libraries sought down a maze of links. */
enum { MAX_EFFORT = 512 << 10 };

struct resolver {
    struct arena *arena;
    struct error *error;
    struct tool_request request;
    struct toolchains catalogue;
    struct strings distrusted; /* the workspace and the `write` grants */
    const char *workspace;     /* as the cell sees it */

    /* What the result depends on beyond the request. */
    struct observations observations;
    struct strings sought;        /* in the workspace */
    const struct task *candidate; /* whoever goes by anything in this sets the next */
    bool is_for_this_task_only;

    struct strings named; /* programs that `tools` gives by path: these come before PATH */

    struct strings search_path;      /* the operator's PATH; read on first use */
    struct bytes loader_cache;       /* likewise */
    struct strings toolchains_added; /* to any tool so far */
    struct strings folders_added;    /* likewise, and whole */
    struct resolved_tool *tool;      /* the one being filled */
    size_t effort;                   /* spent on it; past MAX_EFFORT, nothing more is found */
};

static inline void resolver_end(struct resolver *resolver)
{
    observations_end(&resolver->observations);
}

#define SCOPED_RESOLVER __attribute__((cleanup(resolver_end))) struct resolver

struct found {
    const char *path; /* as asked for, with its links */
    const char *real;
    mode_t mode;
    struct links links;
    bool hostile, steered;
    const char *installation; /* the folder of the version that a version manager chose */
    struct bytes content;     /* present if the task brings it */
};

/* What the task lays over a path of the workspace. */
struct bytes brought_content(const struct resolver *resolver, const char *path);
/* Whether `path`, which is absolute, exists. Sets errno and not the resolver's error. */
bool look_at(struct resolver *resolver, const char *path, struct found *found);
/* The same, for an executable regular file. */
bool look_at_program(struct resolver *resolver, const char *path, struct found *found);
/* Whether the operator may run it, or search it if it is a folder. */
bool is_executable(struct resolver *resolver, const char *path);
/* The paths that match a shell pattern, sorted. A plain path is returned whether it exists or not.
 */
struct strings look_for(struct resolver *resolver, const char *folder, const char *pattern);

/* Opens a regular file, and nothing else. The caller closes `image->fd`. */
bool look_inside(struct resolver *resolver, const struct found *found, struct image *image);
/* A small file's content, absent if there is no such file. Fails for one that cannot be trusted to
 * be what its name says, so that no message can quote a host file. */
bool look_at_settings(struct resolver *resolver, const char *path, struct bytes *content);
/* A variable of the task's, else of the operator's. NULL if it is unset or empty. */
const char *look_at_variable(const struct resolver *resolver, const char *name);

/* Fails if something may have been missed for want of effort. */
bool check_effort(const struct resolver *resolver);

/* Whether the cell holds `real` already. */
bool is_granted(const struct resolver *resolver, const char *real);
/* Whether `real` is among the files that the system's packages install. */
bool is_system_path(const char *real);
/* Whether granting `real` would expose the home folder or a protected path. */
bool is_off_limits(const struct resolver *resolver, const char *real);

/* Each adds to the tool being filled. */
bool grant(struct resolver *resolver, const struct found *found);
/* Grants all that matches `pattern`, which starts from `folder` if it is relative. */
bool grant_matches(struct resolver *resolver, const char *folder, const char *pattern);
void grant_links(struct resolver *resolver, const struct found *found);
void grant_search_folder(struct resolver *resolver, const char *folder);
void grant_need(struct resolver *resolver, const char *need);
/* `commands` are shell commands, to run in place of the program `name`. */
void grant_launcher(struct resolver *resolver, const char *name, const char *commands);
void grant_variable(struct resolver *resolver, const char *name, const char *value);

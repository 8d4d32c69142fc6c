#include "tools/search.h"

#include <stdlib.h>

#include "base/path.h"
#include "tools/managers.h"

static struct strings folders_of(struct resolver *resolver, const char *variable)
{
    struct arena *arena = resolver->arena;
    struct strings entries = text_split(arena, variable, ":"), folders = {0};
    list_each (entry, &entries) {
        const char *folder = path_tidy(arena, *entry);
        if (folder[0] == '/' && !strings_contain(&folders, folder) &&
            is_executable(resolver, folder))
            list_push(arena, &folders, folder);
    }
    return folders;
}

const struct strings *search_folders(struct resolver *resolver)
{
    if (!resolver->search_path.count)
        resolver->search_path = folders_of(resolver, getenv("PATH") ?: "/usr/bin:/bin");
    return &resolver->search_path;
}

/* A PATH that the task sets is the one in the cell, so it decides what a name means there. */
static struct strings folders_within_reach(struct resolver *resolver, enum reach reach)
{
    list_each (variable, &resolver->request.env)
        if (reach == REACH_ANY && text_equal(variable->name, "PATH"))
            return folders_of(resolver, variable->value);
    return *search_folders(resolver);
}

/* To name a venv's interpreter is to activate the venv. */
static struct strings named_venvs(struct resolver *resolver)
{
    struct strings folders = {0};
    list_each (path, &resolver->named) {
        const char *folder = path_parent(resolver->arena, *path);
        if (text_after(path_name(*path), "python") &&
            !observe(&resolver->observations, SEEN_CONTENT,
                     path_join(resolver->arena, folder, "../pyvenv.cfg"))
                 .failure)
            list_push(resolver->arena, &folders, folder);
    }
    return folders;
}

/* rustup's stand-ins are symbolic or hard links to rustup itself. */
static bool is_rustup_proxy(struct resolver *resolver, const struct found *found)
{
    const char *name = path_name(found->path);
    if (!text_after(name, "rust") && !text_after(name, "cargo") && !text_after(name, "clippy"))
        return false;
    const char *folder = path_parent(resolver->arena, found->real);
    struct appearance own = observe(&resolver->observations, SEEN_CONTENT, found->real);
    struct appearance rustup = observe(&resolver->observations, SEEN_CONTENT,
                                       path_join(resolver->arena, folder, "rustup"));
    return !text_equal(name, "rustup") && !own.failure && !rustup.failure &&
           own.device == rustup.device && own.inode == rustup.inode;
}

static bool see_through(struct resolver *resolver, struct found *found)
{
    if (found->hostile || found->steered)
        return true;
    if (is_rustup_proxy(resolver, found))
        return rustup_select(resolver, found);
    const char *folder = path_parent(resolver->arena, found->path);
    return !text_equal(path_name(folder), "shims") || shim_select(resolver, found);
}

static bool try_path(struct resolver *resolver, const char *path, enum reach reach,
                     struct found *found)
{
    if (look_at_program(resolver, path, found) &&
        (reach == REACH_ANY || !(found->hostile || found->steered)))
        return see_through(resolver, found);
    found->real = NULL;
    return true;
}

/* A compiler cache stands in for the next compiler on PATH, and has no cache in a cell. */
static bool is_compiler_cache(const struct found *found)
{
    return text_equal(path_name(found->real), "ccache") &&
           !text_equal(path_name(found->path), "ccache");
}

bool search_program(struct resolver *resolver, const char *name, enum reach reach,
                    struct found *found)
{
    if (name[0] == '/')
        return try_path(resolver, name, reach, found);
    list_each (path, &resolver->named)
        if (text_equal(path_name(*path), name))
            return try_path(resolver, *path, reach, found);
    struct strings folders = named_venvs(resolver), rest = folders_within_reach(resolver, reach);
    strings_extend(resolver->arena, &folders, &rest);
    list_each (folder, &folders) {
        const char *path = path_join(resolver->arena, *folder, name);
        if (!is_executable(resolver, path))
            continue;
        if (!try_path(resolver, path, reach, found))
            return false;
        if (found->real && !is_compiler_cache(found))
            return true;
    }
    found->real = NULL;
    return true;
}

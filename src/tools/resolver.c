#include "tools/resolver.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"

enum { HEAD_SIZE = 1024, SETTINGS_MAX_SIZE = 64 << 10, FILES_FOR_A_BYTE = 128 };

static bool fail_with(int cause)
{
    errno = cause;
    return false;
}

struct bytes brought_content(const struct resolver *resolver, const char *path)
{
    const char *relative = path_below(resolver->workspace, path);
    struct bytes content = {0};
    list_each (file, &resolver->candidate->files)
        if (text_equal(file->path, relative))
            content = file->content;
    return content;
}

static struct bytes look_among_the_brought(struct resolver *resolver, const char *path)
{
    if (!resolver->workspace || !path_covers(resolver->workspace, path))
        return (struct bytes){0};
    struct bytes content = brought_content(resolver, path);
    resolver->effort += resolver->candidate->files.count / FILES_FOR_A_BYTE;
    resolver->is_for_this_task_only |= content.data != NULL;
    list_push(resolver->arena, &resolver->sought, path);
    return content;
}

static bool look_at_host(struct resolver *resolver, struct found *found)
{
    if (resolver->workspace && !resolver->request.workspace &&
        path_covers(resolver->workspace, found->path))
        return fail_with(ENOENT); /* the empty workspace is not the host's folder of that name */
    const char *real = trace_observed(&resolver->observations, found->path, &found->links);
    list_each (link, &found->links)
        resolver->effort += strlen(link->path) + strlen(link->target);
    if (!real)
        return false;
    found->real = real;
    found->mode = (mode_t)observe(&resolver->observations, SEEN_ENTRY, real).mode;
    found->hostile = paths_covering(&resolver->distrusted, found->real);
    list_each (link, &found->links) {
        if (paths_covering(&resolver->request.protected, link->path))
            return fail_with(EACCES); /* /proc/self/exe, for one */
        found->steered |= paths_covering(&resolver->distrusted, link->path) != NULL;
    }
    return true;
}

bool look_at(struct resolver *resolver, const char *path, struct found *found)
{
    resolver->effort += strlen(path);
    if (resolver->effort > MAX_EFFORT)
        return fail_with(ELOOP);
    *found = (struct found){.path = path, .content = look_among_the_brought(resolver, path)};
    if (!found->content.data)
        return look_at_host(resolver, found);
    found->real = path;
    found->mode = S_IFREG | S_IRWXU;
    found->hostile = true;
    return true;
}

bool look_at_program(struct resolver *resolver, const char *path, struct found *found)
{
    if (!look_at(resolver, path, found))
        return false;
    if (S_ISDIR(found->mode))
        return fail_with(EISDIR);
    return (S_ISREG(found->mode) && found->mode & (S_IXUSR | S_IXGRP | S_IXOTH)) ||
           fail_with(EACCES);
}

bool is_executable(struct resolver *resolver, const char *path)
{
    return !observe(&resolver->observations, SEEN_EXECUTABLE, path).failure;
}

static const char *escape_pattern(struct arena *arena, const char *text)
{
    char *escaped = arena_alloc(arena, 2 * strlen(text) + 1);
    for (char *end = escaped; *text; *end++ = *text++)
        if (strchr("*?[\\", *text))
            *end++ = '\\';
    return escaped;
}

struct strings look_for(struct resolver *resolver, const char *folder, const char *pattern)
{
    struct arena *arena = resolver->arena;
    struct strings paths = {0};
    if (!strpbrk(pattern, "*?[")) {
        list_push(arena, &paths, path_join(arena, folder, pattern));
        return paths;
    }
    glob_t matches;
    if (observe_matches(&resolver->observations,
                        path_join(arena, escape_pattern(arena, folder), pattern), &matches) == 0)
        for (char **match = matches.gl_pathv; *match; match++)
            list_push(arena, &paths, text_copy(arena, *match, strlen(*match)));
    globfree(&matches);
    return paths;
}

static int open_regular(struct resolver *resolver, const struct found *found)
{
    if (!S_ISREG(found->mode))
        return -1;
    int fd = open(found->real, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        observations_note_failure(&resolver->observations);
    return fd;
}

bool look_inside(struct resolver *resolver, const struct found *found, struct image *image)
{
    *image =
        (struct image){found->content, found->content.data ? -1 : open_regular(resolver, found)};
    if (image->fd < 0)
        return image->head.data;
    char *head = arena_alloc(resolver->arena, HEAD_SIZE);
    ssize_t size = read(image->fd, head, HEAD_SIZE);
    image->head = (struct bytes){head, size < 0 ? 0 : (size_t)size};
    return true;
}

bool look_at_settings(struct resolver *resolver, const char *path, struct bytes *content)
{
    struct found found;
    *content = (struct bytes){0};
    if (!look_at(resolver, path, &found) || !S_ISREG(found.mode))
        return true;
    if (found.steered && !found.hostile && !is_granted(resolver, found.real))
        return fail_candidate(
            resolver->error, ERROR_REFUSED,
            "\"%s\" is a link that leads out of the workspace: make it a plain file", path);
    *content = found.content;
    if (content->size > SETTINGS_MAX_SIZE)
        return fail(resolver->error, ERROR_INVALID, "\"%s\" is larger than the limit of %d bytes",
                    path, SETTINGS_MAX_SIZE);
    if (content->data)
        return true;
    SCOPED_FD fd = open_regular(resolver, &found);
    if (fd < 0)
        return fail(resolver->error, ERROR_INVALID, "cannot read \"%s\": %m", path);
    return file_read_fd(resolver->arena, fd, SETTINGS_MAX_SIZE, content, resolver->error) ||
           fail_within(resolver->error, "cannot read \"%s\"", path);
}

const char *look_at_variable(const struct resolver *resolver, const char *name)
{
    const char *value = getenv(name);
    list_each (variable, &resolver->request.env)
        if (text_equal(variable->name, name))
            value = variable->value;
    return value && value[0] ? value : NULL;
}

bool check_effort(const struct resolver *resolver)
{
    return resolver->effort <= MAX_EFFORT ||
           fail(resolver->error, ERROR_INVALID,
                "finding what it needs leads through more than the limit of %d bytes of paths",
                MAX_EFFORT);
}

bool is_granted(const struct resolver *resolver, const char *real)
{
    return paths_covering(&resolver->folders_added, real) ||
           paths_covering(&resolver->distrusted, real) ||
           paths_covering(&resolver->request.read, real);
}

bool is_system_path(const char *real)
{
    static const char *const folders[] = {"/usr", "/bin", "/sbin", "/lib", "/lib64"};
    array_each (folder, folders)
        if (path_covers(*folder, real))
            return true;
    return false;
}

bool is_off_limits(const struct resolver *resolver, const char *real)
{
    list_each (path, &resolver->request.protected)
        if (path_covers(*path, real) || path_covers(real, *path))
            return true;
    return text_equal(real, "/") ||
           (resolver->request.home && path_covers(real, resolver->request.home));
}

void grant_links(struct resolver *resolver, const struct found *found)
{
    list_each (link, &found->links) {
        bool known = paths_covering(&resolver->distrusted, link->path);
        list_each (other, &resolver->tool->links)
            known = known || text_equal(other->path, link->path);
        if (!known)
            list_push(resolver->arena, &resolver->tool->links, *link);
    }
}

static void add_once(struct arena *arena, struct strings *list, const char *text)
{
    if (!strings_contain(list, text))
        list_push(arena, list, text);
}

bool grant(struct resolver *resolver, const struct found *found)
{
    grant_links(resolver, found);
    if (found->hostile || paths_covering(&resolver->folders_added, found->real))
        return true;
    if (is_off_limits(resolver, found->real))
        return fail(resolver->error, ERROR_REFUSED,
                    "it needs \"%s\", which would expose the home folder or a protected path",
                    found->real);
    add_once(resolver->arena, &resolver->tool->read, found->real);
    if (S_ISDIR(found->mode))
        list_push(resolver->arena, &resolver->folders_added, found->real);
    return true;
}

bool grant_matches(struct resolver *resolver, const char *folder, const char *pattern)
{
    struct strings paths = look_for(resolver, folder, pattern);
    struct found found;
    list_each (path, &paths)
        if (look_at(resolver, *path, &found) && !found.steered &&
            (S_ISDIR(found.mode) || S_ISREG(found.mode)) && !grant(resolver, &found))
            return false;
    return true;
}

void grant_search_folder(struct resolver *resolver, const char *folder)
{
    if (!strchr(folder, ':'))
        add_once(resolver->arena, &resolver->tool->search_path, folder);
}

void grant_need(struct resolver *resolver, const char *need)
{
    add_once(resolver->arena, &resolver->tool->needs, need);
}

void grant_launcher(struct resolver *resolver, const char *name, const char *commands)
{
    list_push(resolver->arena, &resolver->tool->launchers,
              {name, text_format(resolver->arena, "#!/bin/sh\n%s\n", commands)});
}

void grant_variable(struct resolver *resolver, const char *name, const char *value)
{
    list_each (variable, &resolver->tool->env)
        if (text_equal(variable->name, name))
            return;
    list_push(resolver->arena, &resolver->tool->env, {name, value});
}

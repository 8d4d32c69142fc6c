#include "tools/version_choice.h"

#include <ctype.h>
#include <limits.h>
#include <unistd.h>

#include "base/path.h"

enum { MAX_VERSIONS = 32 }; /* in one choice */

/* Where an installation keeps its programs. asdf and mise ask a plugin, which is not run here. */
static const char *const program_folders[] = {"bin", "", "*/bin", "*"};

struct strings folders_upwards(struct resolver *resolver)
{
    char current[PATH_MAX];
    const char *folder = resolver->request.workspace;
    if (!folder)
        folder =
            getcwd(current, sizeof current) ? text_format(resolver->arena, "%s", current) : "/";
    struct strings folders = {0};
    for (; !text_equal(folder, "/"); folder = path_parent(resolver->arena, folder))
        list_push(resolver->arena, &folders, folder);
    list_push(resolver->arena, &folders, "/");
    return folders;
}

bool select_program(struct resolver *resolver, const char *installation, const char *name,
                    struct found *found)
{
    array_each (folder, program_folders) {
        struct strings paths = look_for(resolver, installation,
                                        text_format(resolver->arena, "./%s/%s", *folder, name));
        list_each (path, &paths)
            if (look_at_program(resolver, path_tidy(resolver->arena, *path), found)) {
                found->installation = installation;
                return true;
            }
    }
    found->real = NULL;
    return false;
}

bool versions_have(struct resolver *resolver, const char *folder, const char *name)
{
    array_each (inner, program_folders)
        if (look_for(resolver, folder, text_format(resolver->arena, "*/%s/%s", *inner, name)).count)
            return true;
    return false;
}

/* As in "python-3.11", "v20.1.0" and "prefix:1.19". */
static const char *bare_version(const char *tool, const char *version)
{
    size_t length = strlen(tool);
    if (strncasecmp(version, tool, length) == 0 && version[length] == '-')
        version += length + 1;
    version = text_after(version, "prefix:") ?: version;
    return version + (version[0] == 'v' && isdigit((unsigned char)version[1]));
}

static bool is_release_of(const char *name, const char *series)
{
    bool is_any = text_equal(series, "latest");
    const char *rest = is_any ? name : text_after(name, series);
    return rest && (is_any || *rest == '.') && !rest[strspn(rest, ".0123456789")];
}

/* The version of that very name, else the latest release of that series. */
static const char *match_version(const struct choice *choice, const struct strings *installed,
                                 const char *version)
{
    const char *bare = bare_version(choice->tool, version), *latest = NULL;
    const char *commit = text_after(version, "ref:");
    list_each (path, installed) {
        const char *name = path_name(*path), *built = text_after(name, "ref-");
        if (text_equal(name, version) || text_equal(name, bare) ||
            (commit && built && text_equal(built, commit)))
            return *path;
        if (choice->by_series && is_release_of(name, bare) &&
            (!latest || strverscmp(*path, latest) > 0))
            latest = *path;
    }
    return latest;
}

bool choice_select(struct resolver *resolver, const struct choice *choice, const char *folder,
                   const char *name, struct found *found)
{
    if (choice->versions.count > MAX_VERSIONS)
        return fail(resolver->error, ERROR_INVALID, "%s names more than the limit of %d versions",
                    choice->source, MAX_VERSIONS);
    struct strings installed = look_for(resolver, folder, "*");
    const char *missing = NULL;
    found->real = NULL;
    list_each (version, &choice->versions) {
        if (text_equal(*version, "system"))
            return true;
        const char *installation = match_version(choice, &installed, *version);
        if (installation && select_program(resolver, installation, name, found))
            return true;
        missing = missing || installation ? missing : *version;
    }
    return !missing ||
           fail(resolver->error, ERROR_INVALID,
                "%s asks for %s \"%.64s\", which %s has not installed: install it, or set %s",
                choice->source, choice->tool, missing, choice->manager, choice->variable);
}

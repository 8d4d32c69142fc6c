/* The choices that pyenv and rustup would make. A version's name may come from the workspace, so it
 * is only ever compared with the names of the versions that are installed. */
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/path.h"
#include "host/toolchain/script.h"
#include "host/toolchain/search.h"

enum { MAX_VERSIONS = 32 }; /* in one choice */

/* Version files are looked for from here upwards. */
static const char *starting_folder(const struct resolver *resolver)
{
    char folder[PATH_MAX];
    if (resolver->grants->workspace)
        return resolver->grants->workspace;
    return getcwd(folder, sizeof folder) ? text_copy(resolver->arena, folder, strlen(folder)) : "/";
}

static const char *folder_above(struct resolver *resolver, const char *folder)
{
    return text_equal(folder, "/") ? NULL : path_parent(resolver->arena, folder);
}

static bool select_program(struct resolver *resolver, const char *installation, const char *name,
                           struct found *found)
{
    const char *path = text_format(resolver->arena, "%s/bin/%s", installation, name);
    if (!look_at_program(resolver, path, found))
        found->real = NULL;
    return found->real;
}

static bool read_pyenv_choice(struct resolver *resolver, const char *root, struct strings *versions,
                              const char **source)
{
    const char *variable = look_at_variable(resolver, *source = "PYENV_VERSION");
    if (variable) {
        *versions = text_split(resolver->arena, variable, ":");
        return true;
    }
    struct bytes text = {0};
    for (const char *folder = starting_folder(resolver); folder && !text.data;
         folder = folder_above(resolver, folder)) {
        *source = path_join(resolver->arena, folder, ".python-version");
        if (!look_at_settings(resolver, *source, &text))
            return false;
    }
    if (!text.data &&
        !look_at_settings(resolver, *source = path_join(resolver->arena, root, "version"), &text))
        return false;
    *versions = first_words(resolver->arena, text);
    return true;
}

/* The version of that very name, else the latest release that it begins: "3.11" is 3.11.7. */
static const char *match_pyenv_version(const struct strings *installed, const char *version)
{
    const char *latest = NULL;
    list_each (path, installed) {
        const char *name = path_name(*path);
        const char *rest = text_after(name, version)
                               ?: text_after(name, text_after(version, "python-") ?: version);
        if (rest && !*rest)
            return *path;
        if (rest && *rest == '.' && !rest[strspn(rest, ".0123456789")] &&
            (!latest || strverscmp(*path, latest) > 0))
            latest = *path;
    }
    return latest;
}

bool pyenv_select(struct resolver *resolver, struct found *found)
{
    const char *name = path_name(found->path);
    const char *root = path_parent(resolver->arena, path_parent(resolver->arena, found->path));
    const char *source;
    struct strings versions;
    if (!read_pyenv_choice(resolver, root, &versions, &source))
        return false;
    if (versions.count > MAX_VERSIONS)
        return fail(resolver->error, ERROR_INVALID, "%s names more than the limit of %d versions",
                    source, MAX_VERSIONS);
    struct strings installed = look_for(resolver, root, "versions/*");
    found->real = NULL;
    list_each (version, &versions) {
        if (text_equal(*version, "system"))
            break;
        const char *installation = match_pyenv_version(&installed, *version);
        if (!installation)
            return fail(resolver->error, ERROR_INVALID,
                        "%s asks for Python \"%.64s\", which pyenv has not installed: install it, "
                        "or set PYENV_VERSION",
                        source, *version);
        if (select_program(resolver, installation, name, found))
            break;
    }
    return true;
}

/* `*channel` stays NULL if the folder has no toolchain file. */
static bool read_toolchain_file(struct resolver *resolver, const char *folder, const char **channel,
                                const char **source)
{
    static const char *const names[] = {"rust-toolchain", "rust-toolchain.toml"};
    array_each (name, names) {
        struct bytes text;
        if (!look_at_settings(resolver, *source = path_join(resolver->arena, folder, *name), &text))
            return false;
        if (setting_find(resolver->arena, text, "path"))
            return fail(
                resolver->error, ERROR_REFUSED,
                "%s names a toolchain by its path: set RUSTUP_TOOLCHAIN to an installed one",
                *source);
        struct strings words = first_words(resolver->arena, text);
        *channel =
            words.count == 1 ? words.items[0] : setting_find(resolver->arena, text, "channel");
        if (text.data)
            break;
    }
    return true;
}

static bool read_rustup_choice(struct resolver *resolver, const char *root, const char **channel,
                               const char **source)
{
    if ((*channel = look_at_variable(resolver, *source = "RUSTUP_TOOLCHAIN")))
        return true;
    const char *settings_path = path_join(resolver->arena, root, "settings.toml");
    struct bytes settings;
    if (!look_at_settings(resolver, settings_path, &settings))
        return false;
    for (const char *folder = starting_folder(resolver); folder && !*channel;
         folder = folder_above(resolver, folder)) {
        *source = settings_path;
        *channel = setting_find(resolver->arena, settings, folder); /* `rustup override` */
        if (!*channel && !read_toolchain_file(resolver, folder, channel, source))
            return false;
    }
    if (!*channel) {
        *source = settings_path;
        *channel = setting_find(resolver->arena, settings, "default_toolchain");
    }
    return *channel || fail(resolver->error, ERROR_INVALID,
                            "rustup has no default toolchain in \"%s\": run `rustup default "
                            "stable`, or set RUSTUP_HOME",
                            root);
}

/* A toolchain's folder is named after its channel, alone or with the host's triple. */
static const char *match_rust_toolchain(const struct strings *installed, const char *channel)
{
    list_each (path, installed) {
        const char *rest = text_after(path_name(*path), channel);
        if (rest && (!*rest || text_equal(rest, "-" RUST_HOST)))
            return *path;
    }
    return NULL;
}

bool rustup_select(struct resolver *resolver, struct found *found)
{
    const char *root = getenv("RUSTUP_HOME");
    if (!root || root[0] != '/')
        root = path_join(resolver->arena, resolver->grants->home ?: "/", ".rustup");
    const char *channel, *source;
    if (!read_rustup_choice(resolver, root, &channel, &source))
        return false;
    struct strings installed = look_for(resolver, root, "toolchains/*");
    const char *installation = match_rust_toolchain(&installed, channel);
    if (!installation)
        return fail(resolver->error, ERROR_INVALID,
                    "%s asks for Rust \"%.64s\", which rustup has not installed: install it, or "
                    "set RUSTUP_TOOLCHAIN",
                    source, channel);
    const char *name = path_name(found->path);
    return select_program(resolver, installation, name, found) ||
           fail(resolver->error, ERROR_INVALID,
                "the toolchain \"%s\" has no \"%s\": add it with `rustup component add`",
                installation, name);
}

/* What all version managers have in common, and the choices of rustup, rbenv and its offspring. */
#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "tools/managers.h"
#include "tools/script.h"

/* These keep ROOT/versions/VERSION, and their shims say where ROOT is. */
static const struct rbenv_kind {
    const char *name, *language, *prefix, *file;
    bool by_series;
} rbenv_kinds[] = {
    {"pyenv", "Python", "PYENV", ".python-version", true},
    {"rbenv", "Ruby", "RBENV", ".ruby-version"},
    {"nodenv", "Node", "NODENV", ".node-version"},
    {"goenv", "Go", "GOENV", ".go-version", true},
    {"jenv", "Java", "JENV", ".java-version"},
    {"plenv", "Perl", "PLENV", ".perl-version"},
    {"phpenv", "PHP", "PHPENV", ".php-version"},
    {"luaenv", "Lua", "LUAENV", ".lua-version"},
};

static bool rbenv_select(struct resolver *resolver, const struct rbenv_kind *kind, const char *root,
                         struct found *found)
{
    struct arena *arena = resolver->arena;
    const char *variable = text_format(arena, "%s_VERSION", kind->prefix);
    struct choice choice = {
        kind->name, kind->language,
        variable,   text_split(arena, look_at_variable(resolver, variable) ?: "", ":"),
        variable,   kind->by_series};
    struct strings folders = folders_upwards(resolver);
    struct bytes text = {0};
    for (size_t i = 0; i <= folders.count && !choice.versions.count && !text.size; i++) {
        choice.source = i < folders.count ? path_join(arena, folders.items[i], kind->file)
                                          : path_join(arena, root, "version");
        if (!look_at_settings(resolver, choice.source, &text))
            return false;
        choice.versions = first_words(arena, text);
    }
    return choice_select(resolver, &choice, path_join(arena, root, "versions"),
                         path_name(found->path), found);
}

/* mise's shims are links to mise. The others' are scripts, which name their manager. */
bool shim_select(struct resolver *resolver, struct found *found)
{
    struct arena *arena = resolver->arena;
    const char *folder = path_parent(arena, found->path), *root = path_parent(arena, folder);
    if (text_equal(path_name(found->real), "mise"))
        return mise_select(resolver, root, found);
    struct image image;
    const char *script = look_inside(resolver, found, &image)
                             ? text_copy(arena, image.head.data, image.head.size)
                             : "";
    fd_close(&image.fd);
    if (strstr(script, "\n# asdf-plugin: "))
        return asdf_select(resolver, root, found);
    array_each (kind, rbenv_kinds)
        if (strstr(script, text_format(arena, "export %s_ROOT=", kind->prefix)) ||
            text_ends_with(root, kind->name))
            return rbenv_select(resolver, kind, root, found);
    return fail(resolver->error, ERROR_UNAVAILABLE,
                "\"%s\" is the shim of a version manager that hutch cannot read: put the folder "
                "of the real program before \"%s\" on PATH",
                found->path, folder);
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
            return fail_candidate(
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
    struct strings folders = folders_upwards(resolver);
    for (size_t i = 0; i < folders.count && !*channel; i++) {
        const char *folder = folders.items[i];
        *source = settings_path;
        *channel = setting_find(resolver->arena, settings, folder); /* `rustup override` */
        if (!*channel && !read_toolchain_file(resolver, folder, channel, source))
            return false;
    }
    if (!*channel) {
        *source = settings_path;
        *channel = setting_find(resolver->arena, settings, "default_toolchain");
    }
    return *channel ||
           fail(resolver->error, ERROR_INVALID,
                "rustup has no default toolchain in \"%s\": run `rustup default "
                "stable`, or set RUSTUP_HOME",
                root) ||
           blame_on(resolver->error, BLAME_HOST);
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
        root = path_join(resolver->arena, resolver->request.home ?: "/", ".rustup");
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

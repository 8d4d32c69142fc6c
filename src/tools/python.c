#include "tools/python.h"

#include "base/path.h"
#include "tools/prefix.h"
#include "tools/script.h"

bool python_find_venv(struct resolver *resolver, const char *interpreter, struct found *venv)
{
    struct arena *arena = resolver->arena;
    struct found settings;
    return look_at(resolver, path_parent(arena, path_parent(arena, interpreter)), venv) &&
           look_at(resolver, path_join(arena, venv->real, "pyvenv.cfg"), &settings) &&
           S_ISREG(settings.mode);
}

/* "python3.11", from "3.11.7". */
static const char *name_of_version(struct arena *arena, const char *version)
{
    struct strings numbers = text_split(arena, version ?: "", "./");
    return numbers.count < 2
               ? "python3"
               : text_format(arena, "python%s.%s", numbers.items[0], numbers.items[1]);
}

/* A venv made with --copies has no link to its base, only the `home` in its settings. */
static bool find_base(struct resolver *resolver, const struct toolchain *toolchain,
                      const char *settings_path, struct bytes settings, struct found *base)
{
    struct arena *arena = resolver->arena;
    const char *home = setting_find(arena, settings, "home") ?: "";
    const char *version =
        setting_find(arena, settings, "version") ?: setting_find(arena, settings, "version_info");
    const char *path = path_join(arena, home, name_of_version(arena, version));
    if (path[0] == '/' && look_at_program(resolver, path, base) &&
        (base->hostile ||
         (toolchain_of(resolver, base) == toolchain && toolchain_is_at(resolver, toolchain, base))))
        return grant(resolver, base);
    return fail(resolver->error, ERROR_INVALID,
                "the `home` in \"%s\" is no installation of that Python: make the venv again",
                settings_path);
}

static bool add_venv(struct resolver *resolver, const struct toolchain *toolchain,
                     const struct found *venv, struct found *base)
{
    struct arena *arena = resolver->arena;
    const char *settings_path = path_join(arena, venv->real, "pyvenv.cfg");
    struct bytes settings;
    if (!look_at_settings(resolver, settings_path, &settings) || !grant(resolver, venv))
        return false;
    if (path_covers(venv->real, base->real))
        return find_base(resolver, toolchain, settings_path, settings, base);
    /* Python starts its search at `home`, which may reach the same folder by other links. */
    const char *home = setting_find(arena, settings, "home") ?: "";
    struct found folder;
    if (home[0] == '/' && look_at(resolver, home, &folder) &&
        text_equal(folder.real, path_parent(arena, base->real)))
        grant_links(resolver, &folder);
    return true;
}

/* The parts of a prefix such as /usr that belong to one version: `name` is "python3.11". */
static bool add_shared_parts(struct resolver *resolver, const char *prefix, const char *name)
{
    static const char *const versioned[] = {
        "lib", "lib64", "include", "local/lib", "local/lib64", "/etc",
    };
    static const char *const common[] = {
        "lib/python3",
        "share/python-wheels",
        "/etc/alternatives/lib*",
    };
    array_each (folder, versioned)
        if (!grant_matches(resolver, prefix, path_join(resolver->arena, *folder, name)))
            return false;
    array_each (pattern, common)
        if (!grant_matches(resolver, prefix, *pattern))
            return false;
    return true;
}

static void add_other_names(struct resolver *resolver, const struct found *base)
{
    static const char *const names[] = {"python", "python3"};
    const char *folder = path_parent(resolver->arena, base->real);
    struct found other;
    array_each (name, names)
        if (look_at(resolver, path_join(resolver->arena, folder, *name), &other) &&
            text_equal(other.real, base->real))
            grant_links(resolver, &other);
}

/* What `pip install --user` installed. The cell's home is another folder. */
static bool add_user_packages(struct resolver *resolver, const char *name)
{
    struct arena *arena = resolver->arena;
    struct found packages;
    if (!resolver->request.home)
        return true;
    const char *user_base = path_join(arena, resolver->request.home, ".local");
    if (!look_at(resolver, text_format(arena, "%s/lib/%s/site-packages", user_base, name),
                 &packages) ||
        packages.steered)
        return true;
    grant_variable(resolver, "PYTHONUSERBASE", user_base);
    return grant(resolver, &packages);
}

bool add_python(struct resolver *resolver, const struct toolchain *toolchain,
                const struct found *main, struct found *base)
{
    struct found venv;
    bool whole;
    *base = *main;
    bool in_venv = python_find_venv(resolver, main->path, &venv);
    if (in_venv && !add_venv(resolver, toolchain, &venv, base))
        return false;
    if (base->hostile)
        return true;
    if (!add_prefix(resolver, toolchain, base, &whole))
        return false;
    const char *name = path_name(base->real);
    add_other_names(resolver, base);
    return (whole || add_shared_parts(resolver, toolchain_prefix(resolver, base), name)) &&
           (in_venv || add_user_packages(resolver, name));
}

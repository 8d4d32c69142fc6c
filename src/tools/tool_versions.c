/* asdf and mise, which keep every tool in installs/TOOL/VERSION and both read .tool-versions. */
#include <ctype.h>

#include "base/path.h"
#include "tools/managers.h"
#include "tools/script.h"

typedef struct strings version_reader(struct arena *arena, struct bytes text, const char *tool);
typedef bool choice_reader(struct resolver *resolver, struct choice *choice);

/* Does nothing once a choice is made, so files are consulted in their order of precedence. */
static bool consult(struct resolver *resolver, const char *folder, const char *name,
                    version_reader *read, struct choice *choice)
{
    struct bytes text;
    if (choice->versions.count)
        return true;
    choice->source = path_join(resolver->arena, folder, name);
    if (!look_at_settings(resolver, choice->source, &text))
        return false;
    choice->versions = read(resolver->arena, text, choice->tool);
    return true;
}

static struct strings read_lone_version(struct arena *arena, struct bytes text, const char *tool)
{
    return first_words(arena, text);
}

/* The files of a language's own managers, which these two read if their settings say so. */
static bool consult_idiomatic(struct resolver *resolver, const char *folder, struct choice *choice)
{
    static const char *const aliases[][2] = {{"nodejs", "node"}, {"golang", "go"}};
    const char *language = choice->tool;
    array_each (alias, aliases)
        language = text_equal(language, (*alias)[0]) ? (*alias)[1] : language;
    return (!text_equal(language, "node") ||
            consult(resolver, folder, ".nvmrc", read_lone_version, choice)) &&
           consult(resolver, folder, text_format(resolver->arena, ".%s-version", language),
                   read_lone_version, choice);
}

/* A variable's value, or else `name` in `folder`. */
static const char *place_of(struct resolver *resolver, const char *variable, const char *folder,
                            const char *name)
{
    const char *value = look_at_variable(resolver, variable);
    return value && value[0] == '/' ? value : path_join(resolver->arena, folder ?: "/", name);
}

static bool read_asdf_choice(struct resolver *resolver, struct choice *choice)
{
    const char *home = resolver->request.home;
    struct bytes settings;
    if (!look_at_settings(resolver, place_of(resolver, "ASDF_CONFIG_FILE", home, ".asdfrc"),
                          &settings))
        return false;
    bool idiomatic =
        text_equal(setting_find(resolver->arena, settings, "legacy_version_file") ?: "", "yes");
    const char *name = look_at_variable(resolver, "ASDF_TOOL_VERSIONS_FILENAME")
                           ?: look_at_variable(resolver, "ASDF_DEFAULT_TOOL_VERSIONS_FILENAME");
    struct strings folders = folders_upwards(resolver);
    list_push(resolver->arena, &folders, home ?: "/");
    list_each (folder, &folders)
        if (!consult(resolver, *folder, name ? path_name(name) : ".tool-versions", listed_versions,
                     choice) ||
            (idiomatic && !consult_idiomatic(resolver, *folder, choice)))
            return false;
    return true;
}

/* `variant` comes before ".toml": "", ".local", ".test" and so on. */
static bool consult_mise_files(struct resolver *resolver, const char *folder, const char *variant,
                               struct choice *choice)
{
    static const char *const stems[] = {".mise",       "mise",         ".mise/config",
                                        "mise/config", ".config/mise", ".config/mise/config"};
    array_each (stem, stems)
        if (!consult(resolver, folder, text_format(resolver->arena, "%s%s.toml", *stem, variant),
                     configured_versions, choice))
            return false;
    return true;
}

static bool consult_mise_folder(struct resolver *resolver, const char *folder,
                                struct choice *choice)
{
    struct arena *arena = resolver->arena;
    struct strings environments =
        text_split(arena, look_at_variable(resolver, "MISE_ENV") ?: "", ",/");
    while (environments.count) {
        const char *name = environments.items[--environments.count];
        if (!consult_mise_files(resolver, folder, text_format(arena, ".%s.local", name), choice) ||
            !consult_mise_files(resolver, folder, text_format(arena, ".%s", name), choice))
            return false;
    }
    return consult_mise_files(resolver, folder, ".local", choice) &&
           consult_mise_files(resolver, folder, "", choice) &&
           consult(resolver, folder, ".tool-versions", listed_versions, choice);
}

static bool read_mise_choice(struct resolver *resolver, struct choice *choice)
{
    const char *home = resolver->request.home;
    const char *configs = place_of(resolver, "XDG_CONFIG_HOME", home, ".config");
    const char *global =
        place_of(resolver, "MISE_GLOBAL_CONFIG_FILE",
                 place_of(resolver, "MISE_CONFIG_DIR", configs, "mise"), "config.toml");
    struct bytes settings;
    if (!look_at_settings(resolver, global, &settings))
        return false;
    struct strings idiomatic = text_split(
        resolver->arena,
        setting_find(resolver->arena, settings, "idiomatic_version_file_enable_tools") ?: "",
        "[]\"', ");
    struct strings folders = folders_upwards(resolver);
    list_each (folder, &folders)
        if (!consult_mise_folder(resolver, *folder, choice) ||
            (strings_contain(&idiomatic, choice->tool) &&
             !consult_idiomatic(resolver, *folder, choice)))
            return false;
    return consult(resolver, "/", global, configured_versions, choice) &&
           consult(resolver, home ?: "/", ".tool-versions", listed_versions, choice) &&
           consult(resolver, "/etc/mise", "config.toml", configured_versions, choice);
}

static const char *variable_of(struct arena *arena, const char *manager, const char *tool)
{
    char *name = text_format(arena, "%s_%s_VERSION", manager, tool);
    for (char *letter = name; *letter; letter++)
        *letter = (char)(*letter == '-' ? '_' : toupper((unsigned char)*letter));
    return name;
}

/* One shim serves every tool that has a program of its name. */
static bool select_among_tools(struct resolver *resolver, const char *root, struct choice choice,
                               choice_reader *read, struct found *found)
{
    const char *name = path_name(found->path);
    struct strings tools = look_for(resolver, root, "installs/*");
    found->real = NULL;
    list_each (folder, &tools) {
        if (found->real || !versions_have(resolver, *folder, name))
            continue;
        choice.tool = path_name(*folder);
        choice.source = choice.variable = variable_of(resolver->arena, choice.manager, choice.tool);
        choice.versions =
            text_split(resolver->arena, look_at_variable(resolver, choice.variable) ?: "", " ");
        if (!read(resolver, &choice) || !choice_select(resolver, &choice, *folder, name, found))
            return false;
    }
    return true;
}

bool asdf_select(struct resolver *resolver, const char *root, struct found *found)
{
    return select_among_tools(resolver, root, (struct choice){"asdf"}, read_asdf_choice, found);
}

bool mise_select(struct resolver *resolver, const char *root, struct found *found)
{
    return select_among_tools(resolver, root, (struct choice){"mise", .by_series = true},
                              read_mise_choice, found);
}

#include "tools/data.h"

#include "base/path.h"
#include "tools/prefix.h"

struct data {
    struct strings programs;  /* that read it */
    struct strings libraries; /* likewise: how their names begin */
    struct strings
        variables; /* of the task's, that send any program to it: how their names begin */
    struct strings read;
    const char *need;
};

// clang-format off
static const struct data known_data[] = {
    {
        .programs = NAMES("date", "zdump"),
        .variables = NAMES("TZ"),
        .read = NAMES("/usr/share/zoneinfo"),
    },
    {
        .programs = NAMES("awk", "bash", "column", "cut", "expr", "find", "fmt", "fold", "gawk",
                          "grep", "iconv", "locale", "ls", "printf", "rev", "sed", "sort", "tar",
                          "tr", "uniq", "wc"),
        .read = NAMES("/usr/lib/locale"),
    },
    {
        .variables = NAMES("LANG", "LC_"),
        .read = NAMES("/usr/lib/locale", "/usr/share/locale", "/usr/share/locale-langpack", GCONV),
    },
    {
        .programs = NAMES("iconv", "locale", "localedef"),
        .read = NAMES(GCONV, "/usr/share/i18n"),
    },
    {
        .libraries = NAMES("libtinfo", "libncurses"),
        .read = NAMES(TERMINFO),
    },
    {
        .programs = NAMES("file"),
        .libraries = NAMES("libmagic"),
        .read = NAMES("/usr/share/misc/magic*", "/usr/share/file", "/etc/magic"),
    },
    {
        .libraries = NAMES("libfontconfig"),
        .read = NAMES("/etc/fonts", "/usr/share/fontconfig", "/usr/share/fonts"),
    },
    {
        .programs = NAMES("openssl"),
        .read = NAMES("/usr/lib/ssl/openssl.cnf", "/etc/pki/tls/openssl.cnf",
                      "/usr/lib/" MULTIARCH "/ossl-modules", "/usr/lib64/ossl-modules"),
    },
    {
        .programs = NAMES("getent"),
        .read = NAMES("/etc/protocols", "/etc/services"),
    },
    {
        .programs = NAMES("free", "getconf", "lscpu", "ps", "top", "uptime", "vmstat"),
        .libraries = NAMES("libproc", "libgomp", "libomp", "libhwloc"),
        .need = NEED_MACHINE,
    },
    {
        .programs = NAMES("strace", "ltrace"),
        .need = NEED_TRACE,
    },
};
// clang-format on

static bool begins_with_any(const char *text, const struct strings *beginnings)
{
    list_each (beginning, beginnings)
        if (text_after(text, *beginning))
            return true;
    return false;
}

static bool is_wanted(const struct resolver *resolver, const struct found *program,
                      const struct elf *elf, const struct data *data)
{
    bool wanted = strings_contain(&data->programs, path_name(program->real));
    list_each (library, &elf->needed)
        wanted |= begins_with_any(*library, &data->libraries);
    list_each (file, &resolver->tool->read)
        wanted |= begins_with_any(path_name(*file), &data->libraries);
    list_each (variable, &resolver->request.env)
        wanted |= begins_with_any(variable->name, &data->variables);
    return wanted;
}

/* A package keeps a program's files in folders of the program's name. */
static bool add_namesakes(struct resolver *resolver, const struct found *program)
{
    static const char *const folders[] = {"share", "lib", "libexec", ("lib/" MULTIARCH)};
    const char *prefix = toolchain_prefix(resolver, program), *name = path_name(program->real);
    if (!text_equal(prefix, "/usr") && !text_equal(prefix, "/usr/local"))
        return true;
    array_each (folder, folders)
        if (!grant_matches(resolver, prefix, path_join(resolver->arena, *folder, name)))
            return false;
    return true;
}

/* Describing the machine takes many mounts, which the system's own utilities can do without. */
static bool may_ask_about_the_machine(const struct resolver *resolver, const struct found *program)
{
    const char *folder = path_parent(resolver->arena, program->real);
    return resolver->request.mentions_the_machine ||
           (!text_equal(folder, "/usr/bin") && !text_equal(folder, "/bin"));
}

bool add_own_data(struct resolver *resolver, const struct found *program, const struct elf *elf)
{
    array_each (data, known_data) {
        if (!is_wanted(resolver, program, elf, data))
            continue;
        if (data->need)
            grant_need(resolver, data->need);
        list_each (pattern, &data->read)
            if (!grant_matches(resolver, "/", *pattern))
                return false;
    }
    if (may_ask_about_the_machine(resolver, program))
        grant_need(resolver, NEED_MACHINE);
    return program->hostile || add_namesakes(resolver, program);
}

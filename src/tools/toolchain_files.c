#include "tools/toolchain_files.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/path.h"
#include "tools/prefix.h"
#include "tools/python.h"

static bool add_reads(struct resolver *resolver, const struct toolchain *toolchain,
                      const char *prefix)
{
    list_each (pattern, &toolchain->read) {
        const char *in_home = text_after(*pattern, "~/");
        const char *folder = in_home ? resolver->request.home : **pattern == '/' ? "/" : prefix;
        if (!folder)
            continue;
        struct found found;
        if (toolchain->configured && !strpbrk(*pattern, "*?[") &&
            !look_at(resolver, path_join(resolver->arena, folder, in_home ?: *pattern), &found))
            return fail(resolver->error, ERROR_INVALID, "the toolchain \"%s\" reads \"%s\": %m",
                        toolchain->name, *pattern);
        if (!grant_matches(resolver, folder, in_home ?: *pattern))
            return false;
    }
    return true;
}

static bool add_companions(struct resolver *resolver, const struct toolchain *toolchain,
                           const struct found *main)
{
    const char *folder = path_parent(resolver->arena, main->path);
    const char *prefix = toolchain_prefix(resolver, main);
    struct found program;
    list_each (name, &toolchain->companions)
        if (look_at_program(resolver, path_join(resolver->arena, folder, *name), &program) &&
            !program.steered && path_covers(prefix, program.real) && !grant(resolver, &program))
            return false;
    return true;
}

static const char *replace(struct arena *arena, const char *text, const char *mark,
                           const char *value)
{
    const char *at = strstr(text, mark);
    return at ? text_format(arena, "%.*s%s%s", (int)(at - text), text, value,
                            replace(arena, at + strlen(mark), mark, value))
              : text;
}

/* A heap gets three quarters of the memory: code, stacks and files need the rest. */
static void add_variables(struct resolver *resolver, const struct toolchain *toolchain,
                          const char *prefix)
{
    struct arena *arena = resolver->arena;
    int cpus = resolver->request.cpus;
    int64_t heap_mib = MAX(1, (resolver->request.memory >> 20) * 3 / 4);
    list_each (variable, &toolchain->env) {
        const char *value = variable->value;
        value = replace(arena, value, "{cpus}", text_format(arena, "%d", cpus));
        value = replace(arena, value, "{heap_mib}", text_format(arena, "%" PRId64, heap_mib));
        grant_variable(resolver, variable->name, replace(arena, value, "{prefix}", prefix ?: ""));
    }
}

/* `*prefix` stays NULL for an installation that lies in the workspace. */
static bool add_installation(struct resolver *resolver, const struct toolchain *toolchain,
                             const struct found *main, const char **prefix)
{
    struct found base = *main;
    bool whole = false;
    if (is_python(toolchain) ? !add_python(resolver, toolchain, main, &base)
                             : !add_prefix(resolver, toolchain, main, &whole))
        return false;
    if (whole)
        grant_search_folder(resolver, path_parent(resolver->arena, main->real));
    grant_search_folder(resolver, path_parent(resolver->arena, main->path));
    if (base.hostile)
        return true;
    *prefix = toolchain_prefix(resolver, &base);
    return add_companions(resolver, toolchain, main);
}

/* Java prints a line about any variable that sets its heap, so the option is given as an argument.
 */
static void add_java_launcher(struct resolver *resolver, const struct found *main)
{
    const char *java = path_join(resolver->arena, path_parent(resolver->arena, main->real), "java");
    if (!strchr(java, '\''))
        grant_launcher(resolver, "java",
                       text_format(resolver->arena, "exec '%s' " JAVA_HEAP_OPTION " \"$@\"", java));
}

bool add_toolchain_files(struct resolver *resolver, const struct toolchain *toolchain,
                         const struct found *main)
{
    const char *prefix = NULL;
    list_push(resolver->arena, &resolver->toolchains_added, toolchain->name);
    if ((main && !add_installation(resolver, toolchain, main, &prefix)) ||
        !add_reads(resolver, toolchain, prefix))
        return false;
    add_variables(resolver, toolchain, prefix);
    if (main && text_equal(toolchain->name, "java"))
        add_java_launcher(resolver, main);
    list_each (need, &toolchain->needs)
        grant_need(resolver, *need);
    strings_extend(resolver->arena, &resolver->tool->devices, &toolchain->devices);
    return true;
}

#include "tools/program.h"

#include "base/fd.h"
#include "base/path.h"
#include "tools/data.h"
#include "tools/libraries.h"
#include "tools/prefix.h"
#include "tools/python.h"
#include "tools/script.h"
#include "tools/search.h"
#include "tools/toolchain_files.h"

enum { MAX_SCRIPT_DEPTH = 5 }; /* the kernel follows no more interpreters either */

struct chain {
    bool with_toolchains;
    int depth;
};

static bool add_link_of_chain(struct resolver *resolver, const struct found *program,
                              struct chain chain);

static bool is_on_search_path(struct resolver *resolver, const struct found *program)
{
    const char *names[] = {path_name(program->path), path_name(program->real)};
    struct found other;
    list_each (folder, search_folders(resolver))
        array_each (name, names)
            if (look_at(resolver, path_join(resolver->arena, *folder, *name), &other) &&
                !other.steered && text_equal(other.real, program->real))
                return true;
    return false;
}

static bool is_installed(struct resolver *resolver, const struct found *program)
{
    if (is_system_path(program->real) || is_granted(resolver, program->real) ||
        is_on_search_path(resolver, program))
        return true;
    const struct toolchain *toolchain =
        catalogue_find_command(&resolver->catalogue, path_name(program->real));
    struct found venv;
    return toolchain && (toolchain_is_at(resolver, toolchain, program) ||
                         python_find_venv(resolver, program->real, &venv));
}

static bool check_steering(struct resolver *resolver, const struct found *program)
{
    return !program->steered || is_installed(resolver, program) ||
           fail_candidate(resolver->error, ERROR_REFUSED,
                          "the workspace points at a program that is not installed, by way of "
                          "\"%s\": if it may run, grant it with --tool or --read",
                          program->path);
}

/* The tool is named after the first toolchain in the chain, so a ceiling must hear of the rest. */
static void note_choice(struct resolver *resolver, const char *name, const struct found *program)
{
    const struct toolchain *toolchain = toolchain_of(resolver, program);
    if (toolchain || !is_granted(resolver, program->real))
        list_push(resolver->arena, &resolver->tool->chosen, toolchain ? toolchain->name : name);
}

static bool add_interpreter(struct resolver *resolver, const struct found *script, const char *name,
                            struct chain chain)
{
    struct found interpreter;
    bool by_path = strchr(name, '/');
    if (by_path)
        name = path_tidy(resolver->arena,
                         path_join(resolver->arena, resolver->workspace ?: "/", name));
    if (!search_program(resolver, name, REACH_ANY, &interpreter))
        return false;
    if (!interpreter.real)
        return fail(resolver->error, ERROR_INVALID, "the interpreter \"%s\" is not installed%s",
                    name, strchr(name, '\r') ? ": the script has Windows line ends" : "");
    if (by_path && !text_equal(name, interpreter.path))
        return fail(resolver->error, ERROR_INVALID,
                    "the interpreter \"%s\" is a version manager's shim: write `#!/usr/bin/env %s`",
                    name, path_name(name));
    if (!by_path)
        grant_search_folder(resolver, path_parent(resolver->arena, interpreter.path));
    interpreter.steered |= by_path && script->hostile;
    chain.depth++;
    if (!add_link_of_chain(resolver, &interpreter, chain))
        return false;
    if (script->hostile && chain.with_toolchains)
        note_choice(resolver, name, &interpreter);
    return true;
}

static bool add_script_needs(struct resolver *resolver, const struct found *script,
                             const struct shebang *shebang, struct chain chain)
{
    if (chain.depth == MAX_SCRIPT_DEPTH)
        return fail(resolver->error, ERROR_INVALID, "its interpreters are scripts %d levels deep",
                    MAX_SCRIPT_DEPTH);
    if (!shebang->program)
        return add_interpreter(resolver, script, shebang->interpreter, chain);
    return add_interpreter(resolver, script, shebang->program, chain) &&
           add_interpreter(resolver, script, shebang->interpreter,
                           (struct chain){false, chain.depth});
}

/* Whatever was built in the workspace may be sanitized, or open more libraries. */
static bool add_native_needs(struct resolver *resolver, const struct found *program,
                             const struct elf *elf)
{
    if (program->hostile)
        grant_need(resolver, NEED_TRACE);
    return (!program->hostile || add_included_toolchain(resolver, "libraries")) &&
           add_libraries(resolver, program, elf);
}

static bool add_start_needs(struct resolver *resolver, const struct found *program,
                            struct chain chain)
{
    struct image image;
    struct shebang shebang;
    struct elf elf = {0};
    if (!look_inside(resolver, program, &image))
        return true;
    bool is_elf = elf_read(resolver->arena, &image, &elf);
    fd_close(&image.fd);
    bool starts = is_elf ? add_native_needs(resolver, program, &elf)
                         : !shebang_read(resolver->arena, image.head, &shebang) ||
                               add_script_needs(resolver, program, &shebang, chain);
    return starts && (!chain.with_toolchains || (add_own_data(resolver, program, &elf) &&
                                                 add_chosen_version(resolver, program)));
}

static bool add_link_of_chain(struct resolver *resolver, const struct found *program,
                              struct chain chain)
{
    if (!check_steering(resolver, program))
        return false;
    const struct toolchain *toolchain =
        chain.with_toolchains ? toolchain_of(resolver, program) : NULL;
    if (toolchain && !resolver->tool->name)
        resolver->tool->name = toolchain->name;
    return (!toolchain || add_toolchain(resolver, toolchain, program)) &&
           grant(resolver, program) && add_start_needs(resolver, program, chain);
}

bool add_program(struct resolver *resolver, const struct found *program)
{
    return add_link_of_chain(resolver, program, (struct chain){.with_toolchains = true});
}

bool add_lone_program(struct resolver *resolver, const struct found *program)
{
    return add_link_of_chain(resolver, program, (struct chain){0});
}

bool add_main_program(struct resolver *resolver, const struct toolchain *toolchain,
                      const struct found *program)
{
    return check_steering(resolver, program) && add_toolchain(resolver, toolchain, program) &&
           grant(resolver, program) &&
           add_start_needs(resolver, program, (struct chain){.with_toolchains = true});
}

/* The task did not ask for this program, and a version manager cannot supply it. So it fails only
 * if it is run, as in a shell, and no other version takes its place. */
static void withhold(struct resolver *resolver, const char *name)
{
    grant_launcher(resolver, name,
                   "echo \"${0##*/}: the version asked for is not installed "
                   "(\\`hutch plan -- ${0##*/}\\` says which)\" >&2\nexit 127");
}

/* The system's own programs need only its libraries, so where those are granted whole, reading
 * each program would add nothing. */
static bool add_member(struct resolver *resolver, const struct found *program)
{
    bool covered = (path_covers("/usr/bin", program->real) || path_covers("/bin", program->real)) &&
                   strings_contain(&resolver->toolchains_added, "libraries");
    return covered ? grant(resolver, program) : add_lone_program(resolver, program);
}

static bool add_programs(struct resolver *resolver, const struct toolchain *toolchain)
{
    struct found program;
    list_each (name, &toolchain->programs) {
        if (!search_program(resolver, *name, REACH_TRUSTED, &program)) {
            if (toolchain->configured)
                return false;
            withhold(resolver, path_name(*name));
            continue;
        }
        if (!program.real && toolchain->configured)
            return fail(resolver->error, ERROR_UNAVAILABLE,
                        "the toolchain \"%s\" has \"%s\", which is not installed", toolchain->name,
                        *name);
        if (!program.real)
            continue;
        if (**name != '/' || toolchain->configured)
            grant_search_folder(resolver, path_parent(resolver->arena, program.path));
        if (!add_member(resolver, &program))
            return fail_within(resolver->error, "%s", *name);
    }
    return true;
}

/* Whether a version that was added for another of its programs has this one too. */
static bool is_provided(struct resolver *resolver, const char *name)
{
    struct found found;
    list_each (folder, &resolver->tool->search_path)
        if (!strings_contain(search_folders(resolver), *folder) &&
            look_at_program(resolver, path_join(resolver->arena, *folder, name), &found))
            return true;
    return false;
}

/* What each shim would run. Each has the effort of a tool of its own: the operator made them. */
static bool add_shimmed_programs(struct resolver *resolver, const char *folder)
{
    struct strings shims = look_for(resolver, folder, "*");
    size_t effort = resolver->effort;
    struct found program;
    list_each (shim, &shims) {
        const char *name = path_name(*shim);
        resolver->effort = effort;
        if (is_provided(resolver, name))
            continue;
        if (!search_program(resolver, name, REACH_TRUSTED, &program)) {
            withhold(resolver, name);
        } else if (program.real && program.installation) {
            grant_search_folder(resolver, path_parent(resolver->arena, program.path));
            if (!add_program(resolver, &program))
                return false;
        }
    }
    return true;
}

/* Every folder of PATH, and for a folder of shims what they stand for. */
static bool add_search_folders(struct resolver *resolver)
{
    struct found found;
    list_each (folder, search_folders(resolver)) {
        bool has_shims = text_equal(path_name(*folder), "shims");
        if (has_shims && !add_shimmed_programs(resolver, *folder))
            return false;
        if (has_shims || !look_at(resolver, *folder, &found) || found.steered ||
            !S_ISDIR(found.mode) || is_off_limits(resolver, found.real))
            continue;
        grant_search_folder(resolver, *folder);
        if (!grant(resolver, &found))
            return false;
    }
    return true;
}

/* What was installed by hand beside the system's libraries is found only through the cache. */
static bool add_local_libraries(struct resolver *resolver)
{
    return !look_for(resolver, "/usr/local/lib", "lib*.so*").count ||
           (grant_matches(resolver, "/", "/usr/local/lib") &&
            grant_matches(resolver, "/", LOADER_CACHE));
}

/* The parts of two built-in entries that data cannot express. */
static bool add_found_parts(struct resolver *resolver, const struct toolchain *toolchain)
{
    if (text_equal(toolchain->name, "libraries"))
        return add_local_libraries(resolver);
    return !text_equal(toolchain->name, "system") || add_search_folders(resolver);
}

bool add_toolchain(struct resolver *resolver, const struct toolchain *toolchain,
                   const struct found *main)
{
    if (!add_toolchain_files(resolver, toolchain, main))
        return false;
    list_each (name, &toolchain->includes)
        if (!add_included_toolchain(resolver, *name))
            return false;
    return add_programs(resolver, toolchain) && add_found_parts(resolver, toolchain);
}

bool toolchain_find_main(struct resolver *resolver, const struct toolchain *toolchain,
                         struct found *main)
{
    main->real = NULL;
    list_each (name, &toolchain->main)
        if (!main->real && !search_program(resolver, *name,
                                           is_python(toolchain) ? REACH_ANY : REACH_TRUSTED, main))
            return false;
    return true;
}

bool add_included_toolchain(struct resolver *resolver, const char *name)
{
    const struct toolchain *toolchain = catalogue_find(&resolver->catalogue, name);
    if (!toolchain || strings_contain(&resolver->toolchains_added, name) ||
        (text_equal(name, "certificates") && !resolver->request.has_network))
        return true;
    if (!toolchain->main.count)
        return add_toolchain(resolver, toolchain, NULL);
    struct found main;
    if (toolchain_find_main(resolver, toolchain, &main))
        return !main.real || add_main_program(resolver, toolchain, &main);
    list_each (program, &toolchain->main)
        withhold(resolver, path_name(*program));
    list_each (program, &toolchain->companions)
        withhold(resolver, path_name(*program));
    return true;
}

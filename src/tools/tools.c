#include "tools/tools.h"
#include "control/tiers.h"

#include <errno.h>

#include "base/fd.h"
#include "base/path.h"
#include "control/manifest.h"
#include "host/helper.h"
#include "protocol/call.h"
#include "schema/files.h"
#include "tools/prefix.h"
#include "tools/program.h"
#include "tools/script.h"
#include "tools/search.h"

static bool fail_no_program(struct resolver *resolver, const char *name)
{
    struct found found;
    if (name[0] != '/')
        return fail(resolver->error, ERROR_INVALID, "there is no such program on PATH");
    if (look_at_program(resolver, name, &found))
        errno = ENOENT; /* a shim with nothing behind it */
    return fail(resolver->error, ERROR_INVALID, "%s",
                errno == EACCES ? "it is not an executable file" : strerror(errno));
}

/* A patch may create the command, rewrite its shebang, rename a file to it or make it executable.
 * Only the first two are read here: the cell reports what then fails to start. */
static void consult_patch(struct resolver *resolver, const char *path, struct found *program)
{
    struct bytes patch = resolver->candidate->patch;
    const char *relative = path_below(resolver->workspace, path);
    resolver->is_for_this_task_only |= relative != NULL;
    if (!relative || !patch.data || task_pins(resolver->candidate, relative))
        return;
    struct bytes line = patch_first_line(patch, relative);
    if (!line.data &&
        (program->real || !memmem(patch.data, patch.size, relative, strlen(relative))))
        return;
    if (line.data || !look_at(resolver, path, program) || !program->hostile)
        *program = (struct found){.path = path,
                                  .real = path,
                                  .mode = S_IFREG,
                                  .hostile = true,
                                  .content = line.data ? line : bytes_of("")};
}

/* A relative path starts from the working folder. */
static const char *absolute_name(const struct resolver *resolver, const char *name)
{
    return strchr(name, '/')
               ? path_tidy(resolver->arena, path_join(resolver->arena, resolver->workspace, name))
               : name;
}

/* A linked worktree or a submodule keeps its repository elsewhere, and says where in a file. That
 * file is hostile, so it only shapes the advice. */
static bool check_git_folder(struct resolver *resolver)
{
    struct arena *arena = resolver->arena;
    struct bytes text;
    struct found folder;
    if (!look_at_settings(resolver, path_join(arena, resolver->workspace, ".git"), &text))
        return false;
    const char *target = text.data ? text_after(text.data, "gitdir: ") : NULL;
    if (!target ||
        !look_at(resolver,
                 path_join(arena, resolver->workspace,
                           text_copy(arena, target, strcspn(target, "\r\n"))),
                 &folder) ||
        is_granted(resolver, folder.real))
        return true;
    const char *parent = path_parent(arena, folder.real);
    return fail(resolver->error, ERROR_INVALID,
                "the workspace keeps its git repository elsewhere: grant it with --write \"%s\"",
                text_equal(path_name(parent), "worktrees") ? path_parent(arena, parent)
                                                           : folder.real);
}

/* Two commands that work in a shell and would only puzzle in a cell. */
static bool check_command(struct resolver *resolver, const char *tool)
{
    const char *version = resolver->request.rust_version;
    if (text_equal(tool, "rust") && version)
        return fail(resolver->error, ERROR_INVALID,
                    "rustup is not in the cell to read \"+%s\": use --env RUSTUP_TOOLCHAIN=%s",
                    version, version);
    return !text_equal(tool, "git") || check_git_folder(resolver);
}

/* Where hutch's own programs are is not among the observations. */
static const char *find_the_caller(struct resolver *resolver)
{
    resolver->is_for_this_task_only = true;
    return helper_path(resolver->arena, CALL_PROGRAM);
}

static bool find_command(struct resolver *resolver, const char *name, struct found *program)
{
    if (text_equal(name, CALL_PROGRAM))
        name = find_the_caller(resolver) ?: name;
    if (!search_program(resolver, name, REACH_ANY, program))
        return false;
    consult_patch(resolver, name, program);
    if (!program->real)
        return fail_no_program(resolver, name);
    if (name[0] != '/')
        grant_search_folder(resolver, path_parent(resolver->arena, program->path));
    return true;
}

static struct resolved_tool *start_tool(struct resolver *resolver, struct resolved *resolved,
                                        struct resolved_tool tool)
{
    list_push(resolver->arena, &resolved->tools, tool);
    resolver->effort = 0;
    return resolver->tool = &resolved->tools.items[resolved->tools.count - 1];
}

/* A module or a source file: it is read and not executed, and a bare name is in the workspace. */
static bool resolve_text(struct resolver *resolver, const char *name, struct resolved *resolved)
{
    const char *path =
        path_tidy(resolver->arena, path_join(resolver->arena, resolver->workspace, name));
    struct found file;
    if (!look_at(resolver, path, &file))
        file.real = NULL;
    consult_patch(resolver, path, &file);
    if (!file.real || !S_ISREG(file.mode))
        return fail(resolver->error, ERROR_INVALID,
                    "there is no such file (a relative path starts from the workspace)");
    if (!is_granted(resolver, file.real) && (file.steered || form_of(file.real) != form_of(name)))
        return fail(resolver->error, ERROR_REFUSED,
                    "it is a link to a file that is not granted: grant its folder with --read");
    start_tool(resolver, resolved, (struct resolved_tool){.name = path, .program = path});
    resolved->program = path;
    resolved->program_file = file.real;
    resolver->is_for_this_task_only = true;
    resolved->as_wasm = task_runs_as_wasm(resolver->candidate, resolved);
    return grant(resolver, &file) &&
           (resolved->as_wasm || add_included_toolchain(resolver, "libraries"));
}

/* A preloaded interpreter stands in for the one that the kernel would start. */
static struct strings interpreter_of(struct resolver *resolver, const struct found *script)
{
    struct strings words = {0};
    struct image image;
    struct shebang shebang;
    if (script->hostile || !look_inside(resolver, script, &image))
        return words;
    fd_close(&image.fd);
    if (!shebang_read(resolver->arena, image.head, &shebang))
        return words;
    const char *program = shebang.program ?: shebang.interpreter;
    if (program[0] == '/')
        list_push(resolver->arena, &words, program);
    if (words.count && shebang.option && !shebang.program)
        list_push(resolver->arena, &words, shebang.option);
    return words;
}

static bool resolve_command(struct resolver *resolver, const char *name, struct resolved *resolved)
{
    if (form_of(name) != FORM_NATIVE)
        return resolve_text(resolver, name, resolved);
    struct resolved_tool *tool = start_tool(resolver, resolved, (struct resolved_tool){0});
    struct found program;
    if (!find_command(resolver, absolute_name(resolver, name), &program) ||
        !add_program(resolver, &program))
        return false;
    /* A script of the host's that no toolchain holds does not pass under its interpreter's name. */
    if (!tool->name || !(toolchain_of(resolver, &program) || is_granted(resolver, program.real)))
        tool->name = strchr(name, '/') ? program.path : name;
    resolved->program = tool->program = program.path;
    resolved->program_file = program.real;
    if (resolver->request.preloads)
        resolved->interpreter = interpreter_of(resolver, &program);
    if (text_equal(tool->name, "java") && text_equal(path_name(program.real), "java") &&
        !program.hostile)
        list_push(resolver->arena, &resolved->options, JAVA_HEAP_OPTION);
    return check_command(resolver, tool->name);
}

static bool resolve_toolchain(struct resolver *resolver, const struct toolchain *toolchain)
{
    if (!toolchain->main.count)
        return add_toolchain(resolver, toolchain, NULL);
    struct found main;
    if (!toolchain_find_main(resolver, toolchain, &main))
        return false;
    if (!main.real)
        return fail(resolver->error, ERROR_UNAVAILABLE,
                    "it is not installed: there is no \"%s\" on PATH", toolchain->main.items[0]);
    resolver->tool->program = main.path;
    return add_main_program(resolver, toolchain, &main);
}

static bool fail_unknown_tool(struct resolver *resolver, const char *name)
{
    struct strings names = {0};
    list_each (toolchain, &resolver->catalogue)
        list_push(resolver->arena, &names, toolchain->name);
    strings_extend(resolver->arena, &names, &resolver->request.host_tools);
    return fail(resolver->error, ERROR_INVALID,
                "it is no toolchain, host tool or program on PATH (did you mean \"%s\"?)",
                text_nearest(name, &names));
}

static bool resolve_program(struct resolver *resolver, const char *name)
{
    struct found program;
    if (!search_program(resolver, name, REACH_ANY, &program))
        return false;
    if (!program.real)
        return name[0] == '/' ? fail_no_program(resolver, name) : fail_unknown_tool(resolver, name);

    resolver->tool->program = program.path;
    grant_search_folder(resolver, path_parent(resolver->arena, program.path));
    return add_program(resolver, &program) && grant_matches(resolver, "/", "/usr/lib/locale");
}

static void collect_named(struct resolver *resolver)
{
    struct strings names = {0};
    list_each (name, &resolver->request.tools) {
        const struct toolchain *toolchain = catalogue_find(&resolver->catalogue, *name);
        list_push(resolver->arena, &names, *name);
        if (toolchain && toolchain->configured) {
            strings_extend(resolver->arena, &names, &toolchain->main);
            strings_extend(resolver->arena, &names, &toolchain->programs);
        }
    }
    list_each (name, &names)
        if (**name == '/')
            list_push(resolver->arena, &resolver->named, *name);
}

/* All that the cell gets of a host tool is the program that calls it. */
static bool resolve_host_tool(struct resolver *resolver, const char *name,
                              struct resolved *resolved)
{
    const char *caller = find_the_caller(resolver);
    if (!caller)
        return fail(resolver->error, ERROR_UNAVAILABLE,
                    CALL_PROGRAM " is not installed with this hutch (run `make install` again)");
    struct resolved_tool *tool =
        start_tool(resolver, resolved, (struct resolved_tool){.name = name, .asked_for = true});
    list_push(resolver->arena, &tool->read, caller);
    grant_search_folder(resolver, path_parent(resolver->arena, caller));
    return true;
}

static bool resolve_tool(struct resolver *resolver, const char *name, struct resolved *resolved)
{
    if (strings_contain(&resolver->request.host_tools, name))
        return resolve_host_tool(resolver, name, resolved);
    list_each (tool, &resolved->tools)
        if (text_equal(tool->name, name))
            return tool->asked_for = true;
    start_tool(resolver, resolved, (struct resolved_tool){.name = name, .asked_for = true});
    const struct toolchain *toolchain = catalogue_find(&resolver->catalogue, name);
    return toolchain ? resolve_toolchain(resolver, toolchain) : resolve_program(resolver, name);
}

/* PATH is the tools' folders in turn, and one tool's /usr/bin must not hide another's pyenv. So the
 * first tool lists them all: those of toolchains given by path, other private ones, then the rest
 * in the operator's order. */
static void order_search_path(struct resolver *resolver, struct resolved_tools *tools)
{
    struct strings all = {0}, ordered = {0};
    list_each (tool, tools)
        strings_extend(resolver->arena, &all, &tool->search_path);
    if (all.count < 2)
        return;
    const struct strings *operators = search_folders(resolver);
    list_each (path, &resolver->named) {
        const char *folder = path_parent(resolver->arena, *path);
        if (catalogue_find_command(&resolver->catalogue, path_name(*path)) &&
            strings_contain(&all, folder) &&
            !(is_system_path(folder) && strings_contain(operators, folder)))
            list_push(resolver->arena, &ordered, folder);
    }
    list_each (folder, &all)
        if (!strings_contain(operators, *folder) && !strings_contain(&ordered, *folder))
            list_push(resolver->arena, &ordered, *folder);
    list_each (folder, operators)
        if (strings_contain(&all, *folder) && !strings_contain(&ordered, *folder))
            list_push(resolver->arena, &ordered, *folder);
    tools->items[0].search_path = ordered;
}

/* A launcher is a script, so in a cell with no shell it would only hide the program. */
static void drop_idle_launchers(struct resolver *resolver, struct resolved_tools *tools)
{
    if (!strings_contain(&resolver->toolchains_added, "sh"))
        list_each (tool, tools)
            tool->launchers.count = 0;
}

static struct strings tools_within_ceiling(const struct resolver *resolver,
                                           const struct config *config)
{
    struct strings names = {0};
    list_each (name, &config->ceiling.tools)
        if (!host_tools_find(&config->host_tools, *name))
            list_push(resolver->arena, &names, *name);
    for (size_t i = 0; i < names.count; i++) {
        const struct toolchain *toolchain = catalogue_find(&resolver->catalogue, names.items[i]);
        if (!toolchain)
            continue;
        list_each (name, &toolchain->includes)
            if (!strings_contain(&names, *name))
                list_push(resolver->arena, &names, *name);
    }
    return names;
}

static bool search_the_host(struct resolver *resolver, struct resolved *resolved)
{
    const struct tool_request *request = &resolver->request;
    struct error *error = resolver->error;
    const char *name = request->command;
    collect_named(resolver);
    if (name && !(resolve_command(resolver, name, resolved) && check_effort(resolver)))
        return fail_within(error, "command: cannot run \"%s\"",
                           resolver->candidate->command.items[0]) ||
               blame_input(error, BLAME_CANDIDATE);
    if (name && request->has_terminal) {
        grant_need(resolver, NEED_TERMINAL);
        list_push(resolver->arena, &resolver->tool->devices, "/dev/tty");
    }
    list_each (tool, &request->tools)
        if (!resolve_tool(resolver, *tool, resolved) || !check_effort(resolver))
            return fail_within(error, "tools: cannot grant \"%s\"", *tool);
    order_search_path(resolver, &resolved->tools);
    drop_idle_launchers(resolver, &resolved->tools);
    return true;
}

static bool recall(const struct resolver *resolver, const struct resolution_cache *cache,
                   const char *key, struct resolved *resolved)
{
    struct resolution earlier;
    if (!resolution_recall(resolver->arena, cache, key, &earlier))
        return false;
    list_each (path, &earlier.sought)
        if (brought_content(resolver, *path).data)
            return false;
    resolved->tools = earlier.tools;
    resolved->program = earlier.program;
    resolved->program_file = earlier.program_file;
    resolved->options = earlier.options;
    resolved->interpreter = earlier.interpreter;
    return true;
}

static bool recall_or_search(struct resolver *resolver, const struct resolution_cache *cache,
                             struct resolved *resolved)
{
    const char *key = tool_request_key(resolver->arena, &resolver->request);
    if (recall(resolver, cache, key, resolved))
        return true;
    struct moment start = moment_now();
    if (!search_the_host(resolver, resolved))
        return false;
    if (!resolver->is_for_this_task_only &&
        observations_are_reliable(&resolver->observations, start))
        resolution_keep(cache, key,
                        (struct resolution){resolved->tools, resolved->program,
                                            resolved->program_file, resolved->options,
                                            resolved->interpreter, resolver->sought},
                        &resolver->observations);
    return true;
}

bool tools_resolve(struct arena *arena, const struct resolution_cache *cache,
                   const struct task *task, const struct config *config, struct resolved *resolved,
                   struct error *error)
{
    SCOPED_RESOLVER resolver = {.arena = arena,
                                .error = error,
                                .request = tool_request_of(arena, task, config, resolved),
                                .workspace = resolved->workspace ?: "/workspace",
                                .observations = {arena},
                                .candidate = task};
    list_push(arena, &resolver.distrusted, resolver.workspace);
    strings_extend(arena, &resolver.distrusted, &resolver.request.write);
    if (!catalogue_read(arena, config, &resolver.catalogue, error))
        return blame_on(error, BLAME_HOST);
    resolved->ceiling_tools = tools_within_ceiling(&resolver, config);
    return cache ? recall_or_search(&resolver, cache, resolved)
                 : search_the_host(&resolver, resolved);
}

bool program_resolve(struct arena *arena, const char *name, const struct strings *distrusted,
                     struct resolved_tool *tool, struct error *error)
{
    SCOPED_RESOLVER resolver = {.arena = arena,
                                .error = error,
                                .distrusted = distrusted ? *distrusted : (struct strings){0},
                                .observations = {arena},
                                .tool = tool};
    struct found program;
    *tool = (struct resolved_tool){.name = name};
    if (!search_program(&resolver, name, REACH_TRUSTED, &program))
        return false;
    if (!program.real)
        return fail(error, ERROR_UNAVAILABLE,
                    "\"%s\" is not installed outside the workspace: install it", name);
    tool->program = program.path;
    grant_search_folder(&resolver, path_parent(arena, program.path));
    return add_lone_program(&resolver, &program) || fail_within(error, "cannot run \"%s\"", name);
}

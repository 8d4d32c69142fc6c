#include "jobs/compile_source.h"

#include <sys/param.h>
#include <unistd.h>

#include "base/path.h"
#include "control/bounds.h"
#include "host/labelled.h"
#include "tools/tools.h"

#define OUTPUT CELL_HOME "/output"

enum { COMPILER_PROCESSES = 16, LARGEST_WASM_STACK = 1 << 30 };

/* The stack is placed so that an overflow traps. Without the emulations,
 * even to include <signal.h> is an error. */
static const char for_wasi[] =
    "--target=wasm32-wasi -Wl,--stack-first,--strip-debug,--threads=1 "
    "-D_WASI_EMULATED_GETPID -D_WASI_EMULATED_MMAN -D_WASI_EMULATED_PROCESS_CLOCKS "
    "-D_WASI_EMULATED_SIGNAL -lwasi-emulated-getpid -lwasi-emulated-mman "
    "-lwasi-emulated-process-clocks -lwasi-emulated-signal -lc-printscan-long-double";
static const char for_native[] = "-pthread";

/* Without them clang would fail, and that would pass for the candidate's fault. */
static bool can_link_for_wasi(struct arena *arena, const struct resolved_tool *tool)
{
    bool has_library = false, has_linker = false;
    list_each (path, &tool->read)
        has_library |= strstr(*path, "wasi") != NULL;
    list_each (folder, &tool->search_path)
        has_linker |= access(path_join(arena, *folder, "wasm-ld"), X_OK) == 0;
    return has_library && has_linker;
}

/* It is looked for as the task's tools are, so never in what the candidate could have written. */
static bool find_compiler(struct arena *arena, const struct plan *plan, struct resolved_tool *tool,
                          struct error *error)
{
    bool as_wasm = plan_traits(plan)->runs_modules;
    struct task task = {.envelope = plan->task->envelope};
    struct resolved found = plan->resolved;
    found.tools = (struct resolved_tools){0};
    list_push(arena, &task.tools, as_wasm ? "wasi" : "cc");
    if (!tools_resolve(arena, NULL, &task, plan->config, &found, error) ||
        !check_protected(&found, error))
        return fail_within(error, "command: C needs a compiler");
    *tool = found.tools.items[0];
    return !as_wasm || can_link_for_wasi(arena, tool) ||
           fail(error, ERROR_UNAVAILABLE,
                "command: C for WASI needs wasi-libc and wasm-ld beside clang (on Debian: "
                "wasi-libc, lld and libclang-rt-dev-wasm32)");
}

/* The other grants are read-only, as the host has them. */
static void grant_the_rest(struct arena *arena, const struct plan *plan, struct cell_spec *helper)
{
    const char *workspace = working_folder(&plan->resolved);
    struct strings paths = {0};
    strings_extend(arena, &paths, &plan->resolved.read);
    strings_extend(arena, &paths, &plan->resolved.write);
    list_push(arena, &paths, plan->resolved.program_file);
    list_each (path, &paths)
        if (!path_covers(workspace, *path))
            list_push(arena, &helper->resolved.read, *path);
    struct links links = resolved_links(arena, &plan->resolved);
    list_each (link, &links)
        if (!path_covers(workspace, link->path))
            list_push(arena, &helper->resolved.links, *link);
}

/* The compiler's own files are not in the candidate's cell, and may have labels too. */
static bool find_labelled(struct arena *arena, const struct plan *plan, struct compiler *compiler,
                          struct error *error)
{
    struct cell_spec *spec = &compiler->cell->spec;
    struct plan as_seen = *plan;
    as_seen.host = host_paths_derive(arena, &spec->resolved);
    if (!labelled_find(arena, &as_seen, &compiler->labelled, error))
        return false;
    list_each (file, &compiler->labelled.files)
        if (!path_covers(working_folder(&plan->resolved), file->path) &&
            paths_covering(&as_seen.host.read, file->path))
            list_push(arena, &spec->labelled, *file);
    return true;
}

bool source_compiler_prepare(struct compiler *compiler, struct error *error)
{
    const struct episode_context *context = compiler->guard->context;
    const struct plan *plan = context->plan;
    struct resolved_tool tool;
    if (!find_compiler(context->arena, plan, &tool, error))
        return false;
    struct envelope envelope = plan->task->envelope;
    envelope.processes = MAX(envelope.processes, COMPILER_PROCESSES);
    compiler->cell = arena_new(context->arena, struct helper_cell);
    helper_cell_prepare(compiler->cell, context, plan->selection.native_tier, envelope, &tool);
    grant_the_rest(context->arena, plan, &compiler->cell->spec);
    return find_labelled(context->arena, plan, compiler, error);
}

static bool start_compiler(struct compilation *compilation, struct error *error)
{
    struct compiler *compiler = compilation->compiler;
    struct helper_cell *helper = compiler->cell;
    helper_cell_borrow(helper, SHARE_COMPILER, working_folder(&compilation->plan->resolved));
    if (!helper_cell_start(helper, "compile", error))
        return false;
    list_each (file, &compiler->labelled.read)
        tracker_count(compiler->guard->tracker, file);
    tracker_watch(compiler->guard->tracker, helper->instance.cell.root, &helper->spec.labelled,
                  &(struct strings){0});
    return true;
}

/* The source's name starts with a slash or a dot, so that it cannot pass for an option. */
static struct strings command_line(const struct compilation *compilation)
{
    struct arena *arena = compilation->arena;
    const char *path = compilation->command->launch.program,
               *relative = path_below(compilation->command->launch.folder, path);
    bool as_wasm = plan_traits(compilation->plan)->runs_modules;
    struct strings words = {0}, options = text_split(arena, as_wasm ? for_wasi : for_native, " "),
                   common = text_split(arena, "-O2 -w -lm -o " OUTPUT, " ");
    list_push(arena, &words, compilation->compiler->cell->spec.resolved.program);
    list_push(arena, &words, relative ? text_format(arena, "./%s", relative) : path);
    strings_extend(arena, &words, &options);
    if (as_wasm) {
        int64_t stack = MIN(compilation->plan->task->envelope.stack, LARGEST_WASM_STACK);
        list_push(arena, &words, text_format(arena, "-Wl,-z,stack-size=%lld", stack / 16 * 16LL));
    }
    strings_extend(arena, &words, &common);
    return words;
}

bool compile_source(struct compilation *compilation, struct error *error)
{
    struct helper_cell *helper = compilation->compiler->cell;
    const struct plan *plan = compilation->plan;
    struct command step = {
        .launch.program = helper->spec.resolved.program,
        .launch.folder = compilation->command->launch.folder,
        .launch.arguments = command_line(compilation),
        .launch.environment =
            environment_derive(compilation->arena, &helper->spec.resolved, &(struct variables){0}),
        .captures[STREAM_STDERR] = {plan->task->envelope.max_output, .keeps = true},
    };
    if (!helper->instance.limits && !start_compiler(compilation, error))
        return false;
    compilation_note(compilation, "source", plan->selection.native_tier, false);
    bool ran = compilation_run(compilation, helper, &step, error);
    if (ran && !compilation->stopped && step.exit_code != 0)
        compilation_stop(compilation, &step, &step.captures[STREAM_STDERR]);
    return ran &&
           (compilation->stopped ||
            compilation_read(compilation, &helper->instance.cell, OUTPUT, error)) &&
           (!compilation->command->last || compiler_stop(compilation->compiler, error));
}

#include "control/preload.h"

#include "base/path.h"
#include "control/manifest.h"

size_t interpreter_words(const struct strings *command)
{
    const char *version = text_after(path_name(command->items[0]), "python");
    if (!version || version[strspn(version, "0123456789.")])
        return 0;
    for (size_t at = 1; at < command->count; at++) {
        const char *word = command->items[at];
        if (word[0] != '-' || text_equal(word, "-c") || text_equal(word, "-m"))
            return word[0] != '-' || at + 1 < command->count ? at : 0;
        if (word[1] == 'W' || word[1] == 'X')
            at += !word[2];
        else if (!word[1] || word[1 + strspn(word + 1, "bBEIOPqsSu")])
            return 0;
    }
    return 0;
}

static struct strings launched_words(struct arena *arena, const struct plan *plan)
{
    return arguments_derive(arena, &plan->resolved, &plan->task->command);
}

const char *template_program(const struct plan *plan)
{
    const struct resolved *resolved = &plan->resolved;
    return resolved->interpreter.count ? resolved->interpreter.items[0] : resolved->program;
}

static bool runs_pytest(const struct strings *words, size_t first)
{
    const char *name = words->items[first + text_equal(words->items[first], "-m")];
    return text_equal(path_name(name), "pytest") || text_equal(path_name(name), "pytest-3");
}

struct strings template_arguments(struct arena *arena, const struct plan *plan, const char *script)
{
    /* What short programs most often import. */
    static const char *const usual[] = {"bisect", "collections", "copy",   "functools",
                                        "heapq",  "itertools",   "json",   "math",
                                        "random", "re",          "string", "typing"};
    const struct strings *asked = &plan->task->preload.modules;
    struct strings words = launched_words(arena, plan);
    size_t first = interpreter_words(&words);
    bool is_pytest = runs_pytest(&words, first);
    words.count = first;
    list_push(arena, &words, script);
    if (!asked->count && is_pytest) {
        list_push(arena, &words, "pytest?"); /* the workspace may have its own */
    } else if (!asked->count) {
        list_push(arena, &words, "--unasked");
        array_each (module, usual)
            list_push(arena, &words, *module);
    } else {
        strings_extend(arena, &words, asked);
    }
    return words;
}

/* A template holds the tools alone, and is shared: they must be neither the candidate's nor
 * labelled. */
static const char *objection_to_tools(const struct plan *plan)
{
    if (paths_covering(&plan->host.write, template_program(plan)) ||
        path_covers(working_folder(&plan->resolved), template_program(plan)))
        return "an interpreter in the workspace is the candidate's (keep the venv outside it)";
    list_each (tool, &plan->resolved.tools) {
        list_each (path, &tool->read)
            if (paths_covering(&plan->host.write, *path))
                return "a tool in the workspace is the candidate's (keep it outside)";
        list_each (file, &plan->labelled.files)
            if (paths_covering(&tool->read, file->path))
                return "a labelled file lies among the tools, and an import could read it unseen";
    }
    return NULL;
}

static const char *objection_to(const struct plan *plan)
{
    if (!plan_runs_natively(plan))
        return "it is for the container tier only";
    if (policies_name(&plan->policies, "exec"))
        return "rules on \"exec\" could not tell which program it is";
    list_each (variable, &plan->task->env)
        if (text_equal(variable->name, "LD_PRELOAD") ||
            text_equal(variable->name, "GLIBC_TUNABLES"))
            return "it sets LD_PRELOAD and GLIBC_TUNABLES itself";
    return objection_to_tools(plan);
}

bool check_preload(const struct plan *plan, struct error *error)
{
    if (!plan->task->preload.asked)
        return true;
    SCOPED_ARENA(scratch);
    struct strings words = launched_words(scratch, plan);
    if (!interpreter_words(&words))
        return fail(error, ERROR_INVALID,
                    "preload: the command must be python with a script, -c CODE or -m MODULE, or "
                    "a program that pip installed, such as pytest");
    const char *objection = objection_to(plan);
    return !objection || fail(error, ERROR_UNAVAILABLE, "preload: %s", objection);
}

#include "cli/explain.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/path.h"
#include "cli/cli.h"
#include "control/requests.h"
#include "episode/planning.h"

enum { MOST_TRIALS = 100, LONGEST_WORD = 1800 /* a message holds no more */ };

struct explaining {
    struct arena *arena;
    const struct plan *plan;
    struct task task;       /* with the suggestions so far */
    struct strings granted; /* the real paths that those bring */
    struct strings options;
    size_t trials;
};

static const char *real_path(struct arena *arena, const char *path)
{
    char real[PATH_MAX];
    return realpath(path, real) ? text_copy(arena, real, strlen(real)) : NULL;
}

static void add_to(struct arena *arena, struct strings *list, const char *value)
{
    struct strings longer = {0};
    strings_extend(arena, &longer, list);
    list_push(arena, &longer, value);
    *list = longer;
}

/* `path` is the host's file that the option is for. */
static bool suggest(struct explaining *explaining, bool as_tool, const char *value,
                    const char *path)
{
    SCOPED_ARENA(scratch);
    struct arena *arena = explaining->arena;
    const char *word = shell_quote(arena, value), *real = real_path(arena, path);
    const char *option = text_format(arena, "--%s %s", as_tool ? "tool" : "read", word);
    if (!real || strings_contain(&explaining->options, option) ||
        (!as_tool && paths_covering(&explaining->granted, real)))
        return true;
    struct task task = explaining->task;
    struct plan plan;
    struct error error;
    add_to(arena, as_tool ? &task.tools : &task.read, value);
    if (strlen(word) > LONGEST_WORD || ++explaining->trials > MOST_TRIALS ||
        !plan_make(scratch, NULL, &task, explaining->plan->config, &plan, &error) ||
        !plan_is_allowed(&plan, &error))
        return false;
    explaining->task = task;
    list_each (granted, &plan.host.read)
        if (!paths_covering(&explaining->plan->host.read, *granted) &&
            !strings_contain(&explaining->granted, *granted))
            list_push(arena, &explaining->granted, text_copy(arena, *granted, strlen(*granted)));
    list_push(arena, &explaining->options, option);
    return true;
}

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_mode & 0111 &&
           !strstr(path_name(path), ".so");
}

/* A cell's PATH is not the operator's, so a program may be elsewhere than it was looked for. */
static const char *on_the_operators_path(struct arena *arena, const char *name)
{
    struct strings folders = text_split(arena, getenv("PATH") ?: "", ":");
    list_each (folder, &folders)
        if (**folder == '/' && is_program(path_join(arena, *folder, name)))
            return path_join(arena, *folder, name);
    return NULL;
}

static void suggest_program(struct explaining *explaining, const char *path)
{
    struct arena *arena = explaining->arena;
    const char *name = path_name(path), *folder = path_name(path_parent(arena, path));
    bool is_searched = text_equal(folder, "bin") || text_equal(folder, "sbin");
    const char *found = is_searched ? on_the_operators_path(arena, name) : NULL;
    bool is_there = is_program(path);
    if (found &&
        (!is_there || text_equal(real_path(arena, found) ?: "", real_path(arena, path) ?: "")))
        suggest(explaining, true, name, found);
    else if (is_there && !suggest(explaining, true, path, path))
        suggest(explaining, false, path, path);
}

/* The host's own state, and what nearly every program tries and does without. */
static bool is_beside_the_point(const char *path)
{
    static const char *const places[] = {"/proc",
                                         "/sys",
                                         "/dev",
                                         "/etc/ld.so.cache",
                                         "/etc/ld.so.preload",
                                         "/etc/localtime",
                                         "/usr/lib/locale",
                                         "/usr/share/locale"};
    array_each (place, places)
        if (path_covers(*place, path))
            return true;
    return false;
}

static bool is_data(const char *path)
{
    struct stat status;
    return !is_beside_the_point(path) && stat(path, &status) == 0 &&
           (S_ISDIR(status.st_mode) || (S_ISREG(status.st_mode) && !is_program(path)));
}

/* Of a folder and something in it, only the narrower is suggested. */
static void suggest_data(struct explaining *explaining, const struct strings *absent)
{
    struct strings paths = {0};
    list_each (path, absent)
        if (is_data(*path))
            list_push(explaining->arena, &paths, *path);
    list_each (path, &paths) {
        bool holds_another = false;
        list_each (other, &paths)
            holds_another |= path_covers(*path, *other) && !text_equal(*path, *other);
        if (!holds_another)
            suggest(explaining, false, *path, *path);
    }
}

static const char *why_it_cannot(struct episode *episode, struct arena *arena)
{
    enum tier tier = episode->context.plan->selection.tier;
    if (!episode->context.instance)
        return "there was no cell, so nothing was kept from the command";
    if (!plan_runs_natively(episode->context.plan))
        return text_format(arena, "cannot see what a command looks for in the %s tier",
                           tier_names[tier]);
    if (tracker_label(episode->guard.tracker)->sensitivity == SENSITIVITY_SENSITIVE)
        return "the cell read sensitive data, so what it looked for stays untold";
    return NULL;
}

void explain_print(struct episode *episode, const struct lookups *lookups)
{
    SCOPED_ARENA(arena);
    const char *reason = why_it_cannot(episode, arena);
    if (reason) {
        report_warning("--explain: %s", reason);
        return;
    }
    struct explaining explaining = {arena, episode->context.plan, *episode->context.plan->task};
    list_each (path, &lookups->absent)
        if (!is_beside_the_point(*path))
            suggest_program(&explaining, *path);
    suggest_data(&explaining, &lookups->absent);
    report_warning(
        "--explain: %s",
        explaining.options.count
            ? "these would grant what the command looked for (add only what it should have):"
            : "the command looked for nothing that the host has and an option could grant");
    list_each (option, &explaining.options)
        report_warning("  %s", *option);
    if (lookups->overflowed || explaining.trials > MOST_TRIALS)
        report_warning("--explain: it looked for more than could be examined");
}

/* hutch run, hutch shell, hutch execute */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/suspension.h"
#include "cli/cli.h"
#include "cli/explain.h"
#include "cli/invocation.h"
#include "cli/keyboard.h"
#include "cli/messages.h"
#include "cli/out.h"
#include "cli/show.h"
#include "cli/summary.h"
#include "host/grants.h"
#include "service/session.h"

struct run {
    const char *sandbox;
    bool is_shell;
    struct cell_network *network;
    struct invocation invocation;
    struct loop loop;
    struct session session;
    struct result result;
    struct show *show;       /* NULL without --show */
    struct lookups *lookups; /* NULL without --explain */
    int out, evidence;       /* -1 without their options */
};

static bool plan_the_task(struct arena *arena, struct run *run, struct error *error)
{
    const struct invocation *invocation = &run->invocation;
    bool has_terminal = invocation->task.has_terminal;
    run->show = has_terminal || option_value(&invocation->line, "show")
                    ? show_new(&run->loop, has_terminal)
                    : NULL;
    run->lookups = option_value(&invocation->line, "explain") ? lookups_new(arena) : NULL;
    struct episode_options options = {.show = run->show ? show_bytes : NULL,
                                      .show_context = run->show,
                                      .notify = report_warning,
                                      .network = run->network,
                                      .lookups = run->lookups,
                                      .window =
                                          has_terminal ? keyboard_window() : (struct window){0},
                                      .on_command = has_terminal ? keyboard_connect : NULL,
                                      .tolerates_drift = run->is_shell};
    session_init(&run->session, &run->loop, &invocation->config, "/", options);
    return session_plan(&run->session, invocation->task, error);
}

/* Before the run, so that a place which cannot be written costs no result. */
static bool open_destinations(struct arena *arena, struct run *run, struct error *error)
{
    const struct command_line *line = &run->invocation.line;
    const char *out = option_value(line, "out"), *evidence = option_value(line, "evidence");
    run->out = run->evidence = -1;
    if (!grants_check_output(&run->session.plan.host.write, "--out", out, error) ||
        !grants_check_output(&run->session.plan.host.write, "--evidence", evidence, error))
        return false;
    if (out && !out_open(arena, out, &run->out, error))
        return false;
    int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY;
    if (evidence && (run->evidence = arena_keep_fd(arena, open(evidence, flags, 0666))) < 0)
        return fail(error, ERROR_INVALID, "--evidence: cannot write \"%s\": %m", evidence);
    list_each (sink, &run->invocation.task.release)
        if (!out && !(run->show && text_after(*sink, "std")) &&
            !(run->is_shell && text_after(*sink, "diff")))
            report_warning("%s is released to nowhere (add --out DIR)", *sink);
    return true;
}

static void on_stop_signal(void *context)
{
    struct run *run = context;
    loop_remove(&run->loop, on_stop_signal, run);
    episode_cancel(&run->session.episode);
}

static bool run_episode(struct arena *arena, struct run *run, struct error *error)
{
    int stop = catch_stop_signals(arena);
    loop_watch(&run->loop, stop, POLLIN, on_stop_signal, run);
    messages_defer(&run->loop);
    suspension_defer();
    bool ran = session_run(&run->session, run->sandbox, &run->result, error);
    if (poll(&(struct pollfd){stop, POLLIN}, 1, 0) == 1) /* Ctrl-C outranks an earlier Ctrl-Z. */
        suspension_discard();
    suspension_allow();
    if (run->show)
        show_finish(run->show, stop);
    heed_stop_signals();
    return ran;
}

/* Outside a repository's top, git would pass over the patch's files in silence. */
static bool save_the_patch(const struct run *run, struct error *error)
{
    SCOPED_ARENA(scratch);
    const struct session *session = &run->session;
    const char *workspace = session->plan.resolved.workspace;
    struct bytes diff = run->result.diff;
    if (!diff.size)
        return true;
    const char *folder = path_join(scratch, session->config.state_folder ?: "/var/tmp", "patches");
    const char *path = text_format(scratch, "%s/%s.patch", folder, session->episode.context.id);
    SCOPED_FD file =
        folder_make(folder, 0700) ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    if (file < 0 || !fd_write_all(file, diff.data, diff.size))
        return fail_errno(error, "cannot save the changes as \"%s\"", path);
    report_warning(
        "to keep the changes: git -C %s%s apply %s", shell_quote(scratch, workspace),
        access(path_join(scratch, workspace, ".git"), F_OK) == 0 ? "" : " --git-dir=/dev/null",
        shell_quote(scratch, path));
    return true;
}

static bool hand_over(const struct run *run, struct error *error)
{
    const struct evidence *evidence = &run->result.evidence;
    return (!run->is_shell || save_the_patch(run, error)) &&
           (run->out < 0 || out_write(run->out, &run->result, error)) &&
           (run->evidence < 0 || print_json(run->evidence, evidence_to_json(evidence), error)) &&
           (run->show ? show_check(run->show, error)
                      : print_json(STDOUT_FILENO, evidence_to_json(evidence), error));
}

static bool wanted_a_terminal(const struct task *task)
{
    SCOPED_ARENA(scratch);
    struct strings shells = text_split(scratch, "ash bash dash fish ksh sh zsh", " ");
    const struct strings *words = &task->command;
    return !task->has_terminal && !task->input.data &&
           strings_contain(&shells, path_name(words->items[0])) &&
           (words->count == 1 || (words->count == 2 && (text_equal(words->items[1], "-i") ||
                                                        text_equal(words->items[1], "-l"))));
}

static void comment_on(const struct run *run)
{
    SCOPED_ARENA(scratch);
    if (isatty(STDERR_FILENO))
        summary_print(&run->session.plan, &run->result, run->lookups);
    else
        list_each (sink, &run->result.withheld)
            report_warning("%s was withheld", *sink);
    if (wanted_a_terminal(run->session.plan.task))
        report_warning("the shell had no input, and ended at once (--tty gives it a terminal, as "
                       "`hutch shell` does)");
    if (run->out >= 0)
        list_each (stream, &run->result.truncated)
            report_warning(
                "%s was truncated in --out, to %s from its two ends (--max-output keeps more)",
                *stream, size_to_text(scratch, run->session.plan.task->envelope.max_output));
}

/* The run will wait for the network's maker, so no terminal may suspend that process. */
static struct cell_network *start_network(struct arena *arena)
{
    suspension_defer();
    struct cell_network *network = instance_start_network(arena, &(struct error){0});
    suspension_allow();
    return network;
}

/* A script finds it at the end of the last line. */
static int report_blame(const struct error *error)
{
    messages_flush();
    report_warning("%s [blame: %s]", error->message, blame_name(error_blame(error)));
    return EXIT_HUTCH_FAILED;
}

static int run_under_switch(const char *sandbox, int argc, char **argv)
{
    SCOPED_ARENA(arena);
    struct run run = {sandbox, text_equal(argv[0], "shell"),
                      .network = sandbox ? NULL : start_network(arena), .loop = {arena}};
    struct invocation *invocation = &run.invocation;
    struct error error;
    bool understood = invocation_read(arena, argc, argv, invocation, &error);
    struct error later;
    if (!out_clear(invocation, understood ? &error : &later) || !understood ||
        !plan_the_task(arena, &run, &error) || !open_destinations(arena, &run, &error) ||
        !run_episode(arena, &run, &error) || !hand_over(&run, &error))
        return report_blame(&error);
    const struct evidence *evidence = &run.result.evidence;
    if (run.show && show_gave_up(run.show)) /* in silence: a message could stall as well */
        return evidence->counters.outcome == OUTCOME_CANCELLED ? evidence->exit_code
                                                               : EXIT_HUTCH_FAILED;
    messages_flush();
    comment_on(&run);
    if (run.lookups)
        explain_print(&run.session.episode, run.lookups);
    return evidence->exit_code;
}

int subcommand_run(int argc, char **argv)
{
    return run_under_switch(NULL, argc, argv);
}

int subcommand_shell(int argc, char **argv)
{
    return run_under_switch(NULL, argc, argv);
}

int subcommand_execute(int argc, char **argv)
{
    return run_under_switch(getenv("SANDBOX"), argc, argv);
}

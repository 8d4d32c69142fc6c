#include "episode/episode.h"

#include "base/path.h"
#include "control/bounds.h"
#include "episode/program.h"
#include "episode/release.h"
#include "host/owners.h"
#include "jobs/preload.h"
#include "view/baseline.h"
#include "view/host_changes.h"

void episode_init(struct episode *episode, struct loop *loop, const struct plan *plan,
                  struct episode_options options)
{
    struct arena *arena = options.arena ?: loop->arena;
    *episode = (struct episode){
        .context = {arena, loop, plan, hex_random(arena, EPISODE_BYTES), options.notify,
                    &episode->instance, &episode->instance.design.layers},
        .options = options,
        .instance = instance_new(arena, loop),
        .git = {&episode->context},
    };
    guard_prepare(&episode->guard, &episode->context);
}

static bool is_patch(struct bytes patch)
{
    return patch.data && !line_is_blank(patch);
}

/* A cell that is built ahead lends its workspace, since its task may bring a patch. */
static struct cell_spec ask_for_a_cell(const struct episode *episode)
{
    const struct plan *plan = episode->context.plan;
    struct cell_spec spec = cell_spec_of_plan(plan);
    spec.certificates = episode->egress ? egress_certificates(episode->egress) : NULL;
    spec.lends_workspace = is_patch(plan->task->patch) || plan->awaits_commands ||
                           episode->compiler.cell || episode->built_ahead;
    spec.has_exec_tracer = guard_needs_tracer(plan);
    spec.reports_lookups = episode->options.lookups && plan_runs_natively(plan);
    return spec;
}

void episode_drop_ready_cell(struct episode *episode)
{
    if (!episode->built_ahead)
        return;
    instance_destroy(&episode->instance, AT_LEISURE, &(struct error){0});
    episode->instance = instance_new(episode->context.arena, episode->context.loop);
    episode->built_ahead = false;
    if (episode->cancelled)
        episode_cancel(episode);
}

static bool start_new_cell(struct episode *episode, struct error *error)
{
    struct cell_spec spec = ask_for_a_cell(episode);
    if (!instance_start(&episode->instance, &spec, episode->context.id, episode->options.network,
                        error))
        return false;
    /* Cells that are built ahead come in crowds, and a few of them can do it for all. */
    if (!episode->built_ahead || strchr("01", episode->context.id[0]))
        limits_sweep(episode->instance.limits);
    return true;
}

bool episode_build_ahead(struct episode *episode, struct error *error)
{
    episode->built_ahead = true;
    return start_new_cell(episode, error) && instance_stand_by(&episode->instance, error);
}

static bool start_the_cell(struct episode *episode, struct error *error)
{
    struct cell_spec spec = ask_for_a_cell(episode);
    bool is_ready = episode->built_ahead && instance_adopt(&episode->instance, &spec);
    if (!is_ready)
        episode_drop_ready_cell(episode);
    episode->built_ahead = false;
    episode->instance.notify.lookups = episode->options.lookups;
    return is_ready || start_new_cell(episode, error);
}

static bool record_the_rulings(struct episode *episode, const struct rulings *rulings,
                               struct error *error)
{
    struct episode_context *context = &episode->context;
    struct waiter waiter = {context->loop, &episode->cancelled};
    if (!ledger_open(context->arena, waiter, context_as_author(context), &context->ledger, error))
        return false;
    guard_record(&episode->guard, rulings);
    return true;
}

static bool obey_the_policy(struct episode *episode, const struct rulings *rulings,
                            struct error *error)
{
    if (rulings_allow(rulings, error))
        return true;
    record_the_rulings(episode, rulings, error);
    return false;
}

static bool record_the_grant(struct episode *episode, struct error *error)
{
    const struct plan *plan = episode->context.plan;
    struct ledger *ledger = episode->context.ledger;
    ledger_note(ledger, "manifest",
                json_pack("{so ss so}", "manifest", manifest_to_json(&plan->manifest), "tier",
                          tier_names[plan->selection.tier], "profile",
                          profile_to_json(&plan->selection)));
    list_each (escalation, &plan->selection.escalations)
        ledger_note(ledger, "escalation", escalation_to_json(escalation));
    return ledger_flush(ledger, error) || fail_within(error, "nothing runs unrecorded");
}

static bool find_the_helpers(struct episode *episode, struct error *error)
{
    const struct task *task = episode->context.plan->task;
    return compiler_prepare(&episode->compiler, &episode->guard, error) &&
           (!(is_patch(task->patch) || sinks_open_diff(&task->release)) ||
            git_find(&episode->git, error));
}

static bool obtain_the_template(struct episode *episode, struct error *error)
{
    return !episode->context.plan->task->preload.asked ||
           preload_image(&episode->context, episode->options.templates, &episode->image, error);
}

/* Evidence alone is not worth the wait for a tick: an edit within it can only hide a change's kind.
 */
static bool take_the_baseline(struct episode *episode, struct moment start, struct error *error)
{
    const struct plan *plan = episode->context.plan;
    struct layers *layers = episode->context.layers;
    baselines_start(episode->context.arena, episode->context.loop, layers, start);
    if (plan->awaits_commands)
        baselines_complete(layers);
    bool releases_files = plan->awaits_commands;
    list_each (sink, &plan->task->release)
        releases_files |= text_after(*sink, "diff") || text_after(*sink, "file:");
    if (releases_files)
        baselines_settle(layers);
    return !plan->awaits_commands || host_changes_check(layers, error);
}

bool episode_patch(struct episode *episode, struct bytes patch, struct error *error)
{
    if (!is_patch(patch))
        return true;
    bool applied = git_find(&episode->git, error) && git_apply(&episode->git, patch, error);
    struct error later;
    return (episode->context.plan->awaits_commands ||
            git_stop(&episode->git, applied ? error : &later)) &&
           applied;
}

static bool lay_the_candidate(struct episode *episode, struct error *error)
{
    const struct plan *plan = episode->context.plan;
    const struct task *task = plan->task;
    struct named_contents files = {task->files.items, task->files.count - task->pinned.count};
    list_each (file, &files) {
        SCOPED_ARENA(scratch);
        const char *path = path_join(scratch, working_folder(&plan->resolved), file->path);
        const char *program = plan->resolved.program_file;
        bool is_command = program && text_equal(path, program);
        if (!instance_write(&episode->instance, path, file->content,
                            is_command ? OPEN_AS_PROGRAM : OPEN_TO_REPLACE, error))
            return fail_within(error, "files");
        git_note_given(&episode->git, file->path);
    }
    guard_watch(&episode->guard);
    return episode_patch(episode, task->patch, error);
}

/* clang-format off */
bool episode_open(struct episode *episode, struct error *error)
{
    struct moment start = moment_now();
    struct rulings rulings = plan_rulings(episode->context.arena, episode->context.plan);
    return obey_the_policy(episode, &rulings, error) &&
           find_the_helpers(episode, error) &&
           egress_open(&episode->context, &episode->guard, &episode->egress, error) &&
           start_the_cell(episode, error) &&
           /* These four are done while init builds it. */
           guard_trace(&episode->guard, error) &&
           record_the_rulings(episode, &rulings, error) &&
           record_the_grant(episode, error) &&
           obtain_the_template(episode, error) &&
           instance_await(&episode->instance, error) &&
           egress_attach(episode->egress, error) &&
           ports_open(&episode->guard, &episode->ports, error) &&
           take_the_baseline(episode, start, error) &&
           lay_the_candidate(episode, error);
}
/* clang-format on */

bool episode_start_command(struct episode_command *run, struct error *error)
{
    struct episode *episode = run->episode;
    release_open_streams(run);
    return egress_fill_environment(run->arena, episode->egress, &run->command.launch.environment,
                                   error) &&
           compiler_start_command(run->arena, &episode->compiler, &run->command, error);
}

/* Handles die before the last evidence is made. What the candidate sent as it exited is judged only
 * now, and may yet be a request that ends the episode. */
static void settle_egress(struct episode *episode, struct command *command)
{
    egress_settle(episode->egress);
    if (episode->instance.ended)
        egress_close(episode->egress);
    if (episode->instance.verdict == OUTCOME_POLICY) {
        command->outcome = OUTCOME_POLICY;
        command->exit_code = EXIT_CODE_ENDED;
    }
}

/* A file that has gained another owner cannot be written through an overlay. Only a cell's first
 * failure pays for the search. */
static bool check_owners(struct episode *episode, const struct command *command,
                         struct error *error)
{
    if (command->exit_code == 0 || episode->owners_are_checked)
        return true;
    list_each (layer, episode->context.layers)
        if (layer->kind == LAYER_OVERLAID &&
            owners_have_changed(layer->path, episode->context.plan->config->cache_folder))
            return fail(error, ERROR_UNAVAILABLE,
                        "\"%s\" has gained files of another owner, which the command may have "
                        "failed to write (run the task again)",
                        layer->path);
    episode->owners_are_checked = true;
    return true;
}

bool episode_finish_command(struct episode_command *run, struct error *error)
{
    struct episode *episode = run->episode;
    struct limits *limits = episode->instance.limits;
    if (!compiler_check_command(&episode->compiler, &run->command, error) ||
        !egress_check_broker(episode->egress, error) ||
        !check_owners(episode, &run->command, error))
        return false;
    settle_egress(episode, &run->command);
    return release_all(run, tier_names[episode->context.plan->selection.tier], limits_by(limits),
                       error) &&
           (run->command.last || ledger_flush(episode->context.ledger, error) ||
            fail_within(error, "the command ran, but its result cannot be recorded"));
}

/* What is left is out of reach of any process. Room on disk, an image and a snapshot are given up
 * first, since whoever gets the result may go on to need the room, or to remove them. */
static bool may_leave_remains(const struct episode *episode)
{
    const struct plan *plan = episode->context.plan;
    return episode->options.clears_up_later && !plan->awaits_commands &&
           !episode->instance.facts.disk.folder && !plan->resolved.image &&
           !plan->resolved.snapshot;
}

void episode_clear_up(struct episode *episode)
{
    struct error error;
    if (!instance_destroy(&episode->instance, AT_LEISURE, &error) && episode->options.notify)
        episode->options.notify("%s", error.message);
}

bool episode_close(struct episode *episode, struct error *error)
{
    struct ledger *ledger = episode->context.ledger;
    episode->built_ahead = false;
    instance_kill(&episode->instance);
    ports_close(episode->ports);
    egress_close(episode->egress);
    guard_stop(&episode->guard);
    baselines_stop(episode->context.layers);
    bool git_stopped = git_stop(&episode->git, error);
    bool compiler_stopped = compiler_stop(&episode->compiler, error);
    instance_stop(&episode->instance);
    bool tidy =
        (may_leave_remains(episode) || instance_destroy(&episode->instance, ON_TWO_CORES, error)) &&
        git_stopped && compiler_stopped;
    struct error later;
    return (!ledger || ledger_close(ledger, tidy, tidy ? error : &later) ||
            (tidy && fail_within(error, "the episode ran, but its end cannot be recorded"))) &&
           tidy;
}

static bool await_the_command(struct episode_command *run)
{
    const struct episode_options *options = &run->episode->options;
    if (options->on_command)
        options->on_command(options->show_context, &run->command);
    while (!run->command.done)
        loop_turn(run->episode->context.loop);
    if (options->on_command)
        options->on_command(options->show_context, NULL);
    return true;
}

bool episode_run_task(struct episode *episode, struct result *result, struct error *error)
{
    struct arena *arena = episode->context.arena;
    const struct resolved *resolved = &episode->context.plan->resolved;
    const struct task *task = episode->context.plan->task;
    struct episode_command run = {arena, episode, task->release, episode->options.show,
                                  episode->options.show_context};
    run.command = (struct command){
        .launch = {resolved->program, starting_folder(resolved),
                   arguments_derive(arena, resolved, &task->command),
                   environment_derive(arena, resolved, &task->env)},
        .wiring = {.input = task->input, .window = episode->options.window},
        .image = task->preload.asked ? &episode->image : NULL,
        .last = true,
    };
    bool ran = check_release_patterns(task, resolved, error) && episode_open(episode, error) &&
               (!resolved->program_is_sought ||
                episode_find_program(arena, episode, resolved->program, &run.command, error)) &&
               episode_start_command(&run, error) && await_the_command(&run) &&
               episode_finish_command(&run, error);
    *result = run.result;
    struct error later;
    return episode_close(episode, ran ? error : &later) && ran;
}

void episode_cancel(void *context)
{
    struct episode *episode = context;
    episode->cancelled = true;
    instance_end(&episode->instance, OUTCOME_CANCELLED);
}

bool fail_as_ended(const struct episode *episode, struct error *error)
{
    static const char *const reasons[] = {
        [OUTCOME_EXITED] = "its last command has run (raise \"max_commands\")",
        [OUTCOME_WALL_TIME] = "its wall_time ran out",
        [OUTCOME_MEMORY] = "it stayed past its memory",
        [OUTCOME_PROCESSES] = "it stayed past its processes",
        [OUTCOME_POLICY] = "it broke the policy",
        [OUTCOME_DISK] = "it stayed past its disk",
        [OUTCOME_CANCELLED] = "it was closed",
    };
    const struct instance *instance = episode ? &episode->instance : NULL;
    enum outcome verdict = instance ? instance->verdict : OUTCOME_EXITED;
    bool has_verdict = verdict != OUTCOME_EXITED && verdict != OUTCOME_CANCELLED;
    if (!episode || (!has_verdict && (episode->cancelled || instance->lost_limits ||
                                      instance->lost_init || instance->disk_state)))
        return fail(error, ERROR_INTERNAL,
                    "episode: it has ended, since hutch failed, was killed or was stopped");
    error_set(error, ERROR_INVALID, "episode: it has ended, since %s",
              verdict < COUNT_OF(reasons) && reasons[verdict] ? reasons[verdict]
                                                              : "it passed a limit");
    return blame_on(error,
                    has_verdict && verdict != OUTCOME_WALL_TIME ? BLAME_CANDIDATE : BLAME_TASK);
}

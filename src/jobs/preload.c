#include "jobs/preload.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "control/preload.h"
#include "host/helper.h"
#include "jobs/helper_cell.h"
#include "jobs/template_sources.h"
#include "protocol/frozen.h"

#define FREEZER "/tmp/hutch/hutch-freeze.so"
#define SCRIPT "/tmp/hutch/hutch-template.py"

enum { COMPLAINT_BYTES = 4096, HELPER_MAX_BYTES = 1 << 20, PAUSE_US = 5000 };

struct making {
    const struct episode_context *context;
    struct command command;
    struct helper_cell helper;
    struct error *error;
};

static bool read_helper(struct arena *arena, const char *name, struct bytes *content,
                        struct error *error)
{
    const char *path = helper_path(arena, name);
    if (!path)
        return fail(error, ERROR_UNAVAILABLE, "this build of hutch has no %s (it is for x86-64)",
                    name);
    return file_read(arena, path, HELPER_MAX_BYTES, content, error);
}

static bool give_helpers(struct making *making)
{
    static const char *const paths[] = {FREEZER, SCRIPT, "/tmp/hutch/hutch_exit.py",
                                        "/tmp/hutch/hutch_unseen.py"};
    SCOPED_ARENA(scratch);
    struct bytes content;
    array_each (path, paths)
        if (!read_helper(scratch, path_name(*path), &content, making->error) ||
            !instance_write(&making->helper.instance, *path, content, OPEN_AS_PROGRAM,
                            making->error))
            return false;
    return true;
}

/* The template is held to the task's own limits, with room for the image beside them. */
static bool run_template(struct making *making)
{
    struct arena *arena = making->context->arena;
    const struct plan *plan = making->context->plan;
    struct helper_cell *helper = &making->helper;
    struct command *command = &making->command;
    struct envelope envelope = plan->task->envelope;
    envelope.on_disk = false;
    envelope.disk = MAX(2 * envelope.memory, 1LL << 30);
    envelope.memory += envelope.disk;
    envelope.processes += 2;
    helper_cell_prepare(helper, making->context, plan->selection.tier, envelope, NULL);
    helper->spec.resolved.tools = plan->resolved.tools;
    helper->spec.envelope.stack = envelope.stack; /* the image keeps the room that it leaves */
    if (!helper_cell_start(helper, "preload", making->error) || !give_helpers(making) ||
        !helper_cell_run(arena, helper, command, making->error))
        return false;
    if (command->outcome == OUTCOME_SIGNALED && command->exit_code == 128 + SIGKILL)
        return fail(making->error, ERROR_INTERNAL, "the template was killed from the host");
    struct strings complaint = text_split(arena, command->captures[1].kept.data, "\n");
    return command->exit_code == 0 ||
           fail(making->error, ERROR_INVALID, "%s",
                complaint.count ? complaint.items[complaint.count - 1]
                                : text_format(arena, "the imports ended with the outcome %s",
                                              outcome_names[command->outcome]));
}

static bool seal(int file)
{
    return fcntl(file, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) == 0;
}

static bool keep_image(struct making *making, int image, struct moment start)
{
    struct stat status;
    if (fstat(image, &status) == 0 && status.st_size < (off_t)sizeof(struct image_header))
        return fail(making->error, ERROR_INVALID,
                    "an import ended the interpreter, or replaced its input");
    return (template_sources_stamp(image, start) && seal(image)) ||
           fail_errno(making->error, "cannot keep the image");
}

static int make_image(void *context)
{
    struct making *making = context;
    SCOPED_FD image = memfd_create("preloaded", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    struct moment start = moment_now();
    making->command.wiring.input_fd = &image;
    bool made = (image >= 0 || fail_errno(making->error, "cannot make a file in memory")) &&
                run_template(making) && keep_image(making, image, start);
    making->command.wiring.input_fd = NULL;
    return helper_cell_end(&making->helper, made, making->error) ? fd_take(&image) : -1;
}

static void on_pause_over(void *context)
{
}

static bool pause_for_the_maker(void *context)
{
    struct instance *owner = ((struct making *)context)->context->instance;
    loop_at(owner->loop, monotonic_us() + PAUSE_US, on_pause_over, owner);
    loop_turn(owner->loop);
    loop_remove(owner->loop, on_pause_over, owner);
    return !owner->ended;
}

static bool copy_resumer(struct arena *arena, int *copy, struct error *error)
{
    SCOPED_ARENA(scratch);
    struct bytes resumer;
    if (!read_helper(scratch, "hutch-resume", &resumer, error))
        return false;
    *copy = arena_keep_fd(arena, memfd_create("hutch-resume", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    return (*copy >= 0 && fd_write_all(*copy, resumer.data, resumer.size) && seal(*copy)) ||
           fail_errno(error, "cannot copy hutch-resume");
}

/* All that a template sees. Two tasks that differ in any of it never share one. */
static const char *key_of(struct arena *arena, const struct plan *plan,
                          const struct command *command)
{
    SCOPED_BUFFER seen = {0};
    buffer_format(&seen, "%s %lld %lld %g\n", command->launch.program,
                  (long long)plan->task->envelope.memory, (long long)plan->task->envelope.stack,
                  plan->task->envelope.cpu);
    struct strings tools = {0};
    list_each (tool, &plan->resolved.tools)
        strings_extend(arena, &tools, &tool->read);
    const struct strings *lists[] = {&command->launch.arguments, &command->launch.environment,
                                     &tools};
    array_each (list, lists) {
        buffer_format(&seen, "%zu\n", (*list)->count);
        list_each (word, *list)
            buffer_append(&seen, *word, strlen(*word) + 1);
    }
    return hex_sha256(arena, (struct bytes){seen.data, seen.size});
}

bool preload_image(const struct episode_context *context, const struct template_cache *templates,
                   struct cell_image *image, struct error *error)
{
    struct arena *arena = context->arena;
    const struct plan *plan = context->plan;
    struct making making = {context, .error = error};
    struct command *command = &making.command;
    *command = (struct command){.launch.program = template_program(plan),
                                .launch.arguments = template_arguments(arena, plan, SCRIPT),
                                .launch.folder = CELL_EMPTY_WORKSPACE,
                                .captures[1] = {.bound = COMPLAINT_BYTES, .keeps = true}};
    command->launch.environment = environment_derive(arena, &plan->resolved, &plan->task->env);
    list_push(arena, &command->launch.environment, "LD_PRELOAD=" FREEZER);
    list_push(arena, &command->launch.environment, "GLIBC_TUNABLES=glibc.pthread.rseq=0");
    if (plan->task->preload.code)
        list_push(arena, &command->launch.environment,
                  text_format(arena, "HUTCH_PRELOAD_CODE=%s", plan->task->preload.code));
    struct maker maker = {make_image, pause_for_the_maker, template_sources_hold, &making};
    image->memory = arena_keep_fd(
        arena, template_cache_obtain(templates, key_of(arena, plan, command), &maker));
    return context->instance->ended ||
           (image->memory >= 0 && copy_resumer(arena, &image->resumer, error)) ||
           fail_within(error, "preload");
}

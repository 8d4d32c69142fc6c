/* hutch setup. For `microvm` it prepares the guest, and finds out by a timed boot whether KVM works
 * here. */
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/suspension.h"
#include "cli/cli.h"
#include "cli/invocation.h"
#include "cli/setup_host.h"
#include "episode/episode.h"
#include "episode/planning.h"
#include "host/helper.h"
#include "tiers/microvm.h"

static const struct option_row options[] = {
    {"check", NULL, "host: only say what would change, and exit with 1 if anything would"},
    {"package", "FILE", "microvm: a Debian kernel package to use, instead of downloading one"},
    CONFIG_OPTION,
    LEDGER_OPTION,
    {0},
};

static bool unpack_the_kernel(struct arena *arena, const char *folder, const char *package,
                              struct error *error)
{
    const char *command[] = {helper_path(arena, "unpack-kernel"), folder, package, NULL};
    if (!command[0])
        return fail(error, ERROR_UNAVAILABLE, "unpack-kernel is not installed with hutch");
    pid_t child;
    int status;
    errno = posix_spawn(&child, command[0], NULL, NULL, (char *const *)command, environ);
    if (errno || waitpid(child, &status, 0) != child)
        return fail_errno(error, "cannot run \"%s\"", command[0]);
    return status == 0 ||
           fail(error, ERROR_UNAVAILABLE, "cannot prepare the guest in \"%s\"", folder);
}

/* The probe is hutch's own task, so the operator's bounds on candidates do not apply to it. */
static bool boot_on_kvm(struct arena *arena, const struct config *operators, struct error *error)
{
    struct config config = CONFIG_NONE;
    config.home = operators->home;
    config.cache_folder = operators->cache_folder;
    config.state_folder = operators->state_folder;
    config.ledger = operators->ledger;
    config.ledger_upkeep = operators->ledger_upkeep;
    config.microvm = operators->microvm;
    config.microvm.probing = true;
    struct task task = {.command = text_split(arena, "/bin/true", " "),
                        .hostility = HOSTILITY_ARBITRARY,
                        .envelope = ENVELOPE_UNSET};
    struct loop loop = {arena};
    struct plan plan;
    struct episode episode;
    episode_init(&episode, &loop, &plan, (struct episode_options){0});
    struct result result;
    envelope_settle(&task.envelope, &config.ceiling.envelope);
    return plan_make(arena, NULL, &task, &config, &plan, error) &&
           episode_run_task(&episode, &result, error) &&
           (result.evidence.exit_code == 0 ||
            fail(error, ERROR_UNAVAILABLE, "the guest booted, and could not run a command"));
}

/* Without KVM the guest is still of use where the config allows emulation. */
static bool probe(struct arena *arena, const struct config *config, const char *folder,
                  struct error *error)
{
    const char *mark = path_join(arena, folder, GUEST_KVM_FILE);
    int64_t start_us = monotonic_us();
    unlink(mark);
    if (boot_on_kvm(arena, config, error)) {
        printf("A guest booted on KVM in %.2f s.\n", (double)(monotonic_us() - start_us) / 1e6);
        SCOPED_FD file = open(mark, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
        return file >= 0 || fail_errno(error, "cannot write \"%s\"", mark);
    }
    if (config->microvm.allow_emulation)
        report_warning("guests will be emulated, which is no security boundary: %s",
                       error->message);
    return config->microvm.allow_emulation || fail_within(error, "no guest boots on KVM here");
}

static bool set_up_the_guest(struct arena *arena, const struct command_line *line,
                             struct error *error)
{
    struct config config;
    const char *folder;
    if (!config_from_options(arena, line, &config, error) ||
        !guest_folder(arena, &config, &folder, error) ||
        !unpack_the_kernel(arena, folder, option_value(line, "package"), error))
        return false;
    printf("The guest is in %s.\n", text_printable(arena, folder));
    fflush(stdout);
    suspension_defer();
    bool usable = probe(arena, &config, folder, error);
    suspension_allow();
    return usable;
}

static bool set_up(struct arena *arena, int argc, char **argv, bool *pending, struct error *error)
{
    static const struct syntax syntax = {"setup [OPTIONS] host|microvm", options};
    struct command_line line;
    if (!command_line_read(arena, argc, argv, &syntax, &line, error))
        return false;
    const char *what = line.operands.count == 1 ? line.operands.items[0] : "";
    bool only_check = option_value(&line, "check");
    if (text_equal(what, "host") && !option_value(&line, "package"))
        return set_up_the_host(arena, only_check, pending, error);
    if (text_equal(what, "microvm") && !only_check)
        return set_up_the_guest(arena, &line, error);
    return fail(error, ERROR_INVALID,
                "use `hutch setup host [--check]` or `hutch setup microvm [--package FILE]`");
}

int subcommand_setup(int argc, char **argv)
{
    SCOPED_ARENA(arena);
    struct error error;
    bool pending = false;
    return set_up(arena, argc, argv, &pending, &error) ? pending : report_failure(&error);
}

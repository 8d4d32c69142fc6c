/* The gVisor tier: rootless runsc in the cell, with the cell's files as its one mount. */
#include <sys/sysinfo.h>

#include "backends/guest.h"
#include "cell/filter.h"
#include "control/furniture.h"
#include "host/helper.h"
#include "host/tools.h"

#define BUNDLE RUNTIME_FOLDER "/bundle"

/* What runsc may draw on top of the candidate's envelope. Each of the guest's processes has a stub
 * on the host, with a thread for each of its own that is running. */
enum {
    ALLOWED_MEMORY = 64 << 20,
    ALLOWED_THREADS = 64,
    THREADS_A_CORE = 4,
    THREADS_A_PROCESS = 4,
    STATE_BYTES = 64 << 10,
    BOOT_TIME_US = 60000000,
};

/* The root holds only the agent. Even the sentry is kept from the cell's /proc and runsc's state.
 */
static const char spec[] =
    "{\"ociVersion\": \"1.0.2\", \"hostname\": \"cell\","
    " \"root\": {\"path\": \"" BUNDLE "/root\", \"readonly\": true},"
    " \"process\": {\"args\": [\"/agent\", \"gvisor\"], \"cwd\": \"/\","
    "  \"user\": {\"uid\": 0, \"gid\": 0}, \"env\": [\"HOME=/\"],"
    "  \"capabilities\": {\"bounding\": %1$s, \"permitted\": %1$s, \"effective\": %1$s}},"
    " \"mounts\": ["
    "  {\"type\": \"bind\", \"source\": \"/\", \"destination\": \"" GUEST_VIEW "\","
    "   \"options\": [\"rbind\", \"rw\"]},"
    "  {\"type\": \"bind\", \"source\": \"" RUNTIME_EMPTY "\","
    "   \"destination\": \"" GUEST_VIEW "/proc\", \"options\": [\"bind\", \"ro\"]},"
    "  {\"type\": \"bind\", \"source\": \"" RUNTIME_EMPTY "\","
    "   \"destination\": \"" GUEST_VIEW RUNTIME_FOLDER "\", \"options\": [\"bind\", \"ro\"]}]}";

static const char agents_capabilities[] =
    "[\"CAP_SYS_ADMIN\", \"CAP_SYS_CHROOT\", \"CAP_DAC_OVERRIDE\", \"CAP_KILL\", \"CAP_SETFCAP\"]";

static void add_bundle(struct arena *arena, struct blueprint *blueprint)
{
    blueprint_add(arena, blueprint, PLACE_TEXT, BUNDLE "/config.json",
                  text_format(arena, spec, agents_capabilities));
    runtime_add_file(arena, blueprint, BUNDLE "/root/agent", helper_path(arena, "hutch-guest"));
    blueprint_add(arena, blueprint, PLACE_FOLDER, BUNDLE "/root" GUEST_VIEW, NULL);
    blueprint_add(arena, blueprint, PLACE_FOLDER, BUNDLE "/root/cgroup", NULL);
}

/* runsc sizes the guest by /proc/meminfo. It also mounts a /proc, which the kernel permits only
 * while some other has nothing mounted over it. */
static void add_proc(struct arena *arena, const struct envelope *envelope,
                     struct blueprint *blueprint)
{
    struct own_files files = machine_files(arena, envelope, 0);
    list_each (file, &files)
        if (text_equal(file->path, "/proc/meminfo"))
            blueprint_add(arena, blueprint, PLACE_TEXT, file->path, file->text);
    blueprint_add(arena, blueprint, PLACE_PROC, RUNTIME_FOLDER "/proc", NULL);
    blueprint->recipe.proc = PROC_WHOLE;
}

bool runsc_find(struct arena *arena, const struct config *config, const struct strings *distrusted,
                struct resolved_tool *runsc, struct error *error)
{
    if (program_resolve(arena, config->runsc ?: "runsc", distrusted, runsc, error))
        return true;
    error->kind = ERROR_UNAVAILABLE;
    return fail_within(error, "the gvisor tier needs runsc (install a release from 2024 or later, "
                              "or name it in the config as \"gvisor\": {\"runsc\": PATH})");
}

static bool prepare(struct arena *arena, const struct plan *plan, struct blueprint *blueprint,
                    struct error *error)
{
    const struct envelope *envelope = &plan->task->envelope;
    struct resolved_tool runsc;
    if (!runsc_find(arena, plan->config, &plan->host.write, &runsc, error) ||
        !guest_prepare(arena, plan, "runsc", blueprint, error))
        return false;
    runtime_add(arena, &runsc, blueprint);
    /* Its "host" is the cell, whose network is a loopback that the supervisor watches. */
    runtime_add_words(arena, blueprint,
                      "--rootless --ignore-cgroups --network=host --root=" RUNTIME_STATE
                      " run --bundle=" BUNDLE " cell");
    add_bundle(arena, blueprint);
    add_proc(arena, envelope, blueprint);
    blueprint->syscall_groups |= SYSCALLS_NATIVE | SYSCALLS_TRACE | SYSCALLS_NESTING;
    blueprint->recipe.without_landlock = true;
    blueprint->recipe.store_bytes += STATE_BYTES;
    blueprint->boot_time_us = BOOT_TIME_US;
    blueprint->allowed_memory = ALLOWED_MEMORY;
    blueprint->allowed_threads = ALLOWED_THREADS + THREADS_A_CORE * get_nprocs() +
                                 (THREADS_A_PROCESS - 1) * envelope->processes;
    return true;
}

const struct backend gvisor_backend = {.prepare = prepare};

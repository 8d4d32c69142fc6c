#include "backends/guest.h"

#include "base/path.h"
#include "host/helper.h"

/* The host's programs and libraries stand under this, each at its own path. */
#define HOST_FILES RUNTIME_FOLDER "/host"

static bool check_devices(const struct plan *plan, struct error *error)
{
    static const char *const own[] = {"/dev/null",    "/dev/zero", "/dev/full",   "/dev/random",
                                      "/dev/urandom", "/dev/tty",  CELL_TERMINALS};
    list_each (device, &plan->manifest.devices) {
        bool is_own = false;
        array_each (name, own)
            is_own |= text_equal(*name, *device);
        if (!is_own)
            return fail(error, ERROR_UNAVAILABLE,
                        "devices: the %s tier cannot give its guest the host's \"%s\"",
                        tier_names[plan->selection.tier], *device);
    }
    return true;
}

void runtime_add_file(struct arena *arena, struct blueprint *blueprint, const char *path,
                      const char *source)
{
    list_push(arena, &blueprint->recipe.places, {PLACE_BOUND, path, .text = source, .tree = -1});
}

void runtime_add_words(struct arena *arena, struct blueprint *blueprint, const char *words)
{
    struct strings split = text_split(arena, words, " ");
    strings_extend(arena, &blueprint->porter, &split);
}

/* The guest's kernel describes the machine itself. */
static void drop_the_description(struct recipe *recipe)
{
    size_t kept = 0;
    list_each (place, &recipe->places)
        if (!path_covers("/proc", place->path))
            recipe->places.items[kept++] = *place;
    recipe->places.count = kept;
    recipe->proc = PROC_PROCESSES;
}

bool guest_prepare(struct arena *arena, const struct plan *plan, const char *kind,
                   struct blueprint *blueprint, struct error *error)
{
    const struct envelope *envelope = &plan->task->envelope;
    const char *program = helper_path(arena, "hutch-guest");
    if (!program)
        return fail(error, ERROR_UNAVAILABLE, "hutch-guest is not installed with hutch");
    drop_the_description(&blueprint->recipe);
    runtime_add_file(arena, blueprint, RUNTIME_PROGRAM, program);
    blueprint_add(arena, blueprint, PLACE_SCRATCH, RUNTIME_EMPTY, NULL);
    blueprint_add(arena, blueprint, PLACE_SCRATCH, RUNTIME_STATE, NULL);
    runtime_add_words(arena, blueprint,
                      text_format(arena, RUNTIME_PROGRAM " porter %s %lld %lld", kind,
                                  (long long)envelope->memory, (long long)envelope->processes));
    return check_devices(plan, error);
}

static const char *among_host_files(struct arena *arena, const char *path)
{
    return path[0] == '/' ? text_format(arena, HOST_FILES "%s", path) : path;
}

/* Away from its own path a program cannot find its loader, so the loader is what is started. */
static void add_loader(struct arena *arena, const struct strings *files,
                       struct blueprint *blueprint)
{
    struct strings folders = {0};
    const char *loader = NULL;
    list_each (file, files) {
        list_push(arena, &folders, among_host_files(arena, path_parent(arena, *file)));
        if (text_after(path_name(*file), "ld-"))
            loader = among_host_files(arena, *file);
    }
    if (!loader)
        return;
    strings_sort_unique(&folders);
    list_push(arena, &blueprint->porter, loader);
    list_push(arena, &blueprint->porter, "--library-path");
    list_push(arena, &blueprint->porter, strings_join(arena, &folders, ":"));
}

void runtime_add(struct arena *arena, const struct resolved_tool *tool, struct blueprint *blueprint)
{
    struct resolved alone = {0};
    list_push(arena, &alone.tools, *tool);
    struct host_paths paths = host_paths_derive(arena, &alone);
    struct links links = resolved_links(arena, &alone);
    list_each (file, &paths.read)
        runtime_add_file(arena, blueprint, among_host_files(arena, *file), *file);
    list_each (link, &links)
        if (!paths_covering(&paths.read, link->path))
            blueprint_add(arena, blueprint, PLACE_LINK, among_host_files(arena, link->path),
                          among_host_files(arena, link->target));
    add_loader(arena, &paths.read, blueprint);
    list_push(arena, &blueprint->porter, among_host_files(arena, tool->program));
}

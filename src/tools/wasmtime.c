#include "tools/wasmtime.h"

#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "host/helper.h"
#include "host/operator.h"
#include "tools/libraries.h"

static bool read_object(struct resolver *resolver, const char *path, struct found *file,
                        struct elf *elf)
{
    struct image image;
    if (!look_at(resolver, path, file) || !look_inside(resolver, file, &image))
        return false;
    bool is_elf = elf_read(resolver->arena, &image, elf);
    fd_close(&image.fd);
    return is_elf;
}

/* By the build ID, whose note lies near the start. This is that of the pinned wheel for x86-64. */
static bool is_known_build(struct resolver *resolver, const struct found *library)
{
    static const char note[] = "GNU\0\x1f\x6b\xd3\x11\x70\x62\x82\x32\x8f\xa1"
                               "\x13\x89\x0d\x32\x08\xd6\x1a\xf1\xe8\x84";
    struct image image;
    if (!look_inside(resolver, library, &image))
        return false;
    fd_close(&image.fd);
    return memmem(image.head.data, image.head.size, note, sizeof note - 1);
}

static void add_file(struct arena *arena, struct wasm_runtime *runtime, const char *name,
                     const char *real)
{
    list_each (file, &runtime->files)
        if (text_equal(file->path, name))
            return;
    list_push(arena, &runtime->files, {name, real});
}

/* A library is asked for by its own name, or by that of a link to it. */
static void add_found(struct resolver *resolver, struct wasm_runtime *runtime)
{
    list_each (real, &resolver->tool->read) {
        const char *name = path_name(*real);
        list_each (link, &resolver->tool->links)
            if (text_equal(path_name(link->target), path_name(*real)))
                name = path_name(link->path);
        add_file(resolver->arena, runtime, name, *real);
    }
}

/* Where pip puts it, in the environment that holds libexec/hutch. NULL if it is not there. */
static const char *library_from_pip(struct arena *arena, const char *helpers)
{
    struct buffer pattern = {0};
    for (const char *at = helpers; *at; at++)
        buffer_format(&pattern, *at == '/' ? "%c" : "\\%c", *at);
    buffer_format(&pattern, "/../../lib*/python3*/*-packages/wasmtime/linux-*/_" WASMTIME_LIBRARY);
    glob_t found = {0};
    bool exists = glob(buffer_finish(arena, &pattern).data, 0, NULL, &found) == 0;
    const char *path = exists ? text_format(arena, "%s", found.gl_pathv[0]) : NULL;
    globfree(&found);
    return path;
}

static bool find_library(struct arena *arena, const char *runner, const char **path,
                         struct error *error)
{
    const char *chosen = getenv("HUTCH_WASMTIME");
    const char *helpers = path_parent(arena, runner);
    *path = path_join(arena, helpers, WASMTIME_LIBRARY);
    if (access(*path, F_OK) != 0 && text_ends_with(helpers, "/libexec/hutch"))
        *path = library_from_pip(arena, helpers) ?: *path;
    return !chosen || !*chosen || path_from_here(arena, chosen, path, error);
}

bool wasm_runtime_find(struct arena *arena, struct wasm_runtime *runtime, struct error *error)
{
    SCOPED_RESOLVER resolver = {arena, error, .observations = {arena},
                                .tool = &(struct resolved_tool){0}};
    const char *runner_path = helper_path(arena, WASM_RUNNER), *library_path;
    struct found runner, library;
    struct elf runner_elf, library_elf;
    if (!runner_path || !read_object(&resolver, runner_path, &runner, &runner_elf))
        return fail(error, ERROR_UNAVAILABLE, "the wasm tier needs " WASM_RUNNER " beside hutch");
    if (!find_library(arena, runner_path, &library_path, error))
        return false;
    if (!read_object(&resolver, library_path, &library, &library_elf))
        return fail(
            error, ERROR_UNAVAILABLE,
            "the wasm tier is unavailable: \"%s\" is not wasmtime's library (fetch it with "
            "`make wasmtime` or pip's extra [wasm], or name one of version 48 in HUTCH_WASMTIME)",
            library_path);
    *runtime = (struct wasm_runtime){.loader = path_name(runner_elf.interpreter),
                                     .has_sockets = is_known_build(&resolver, &library)};
    add_file(arena, runtime, WASM_RUNNER, runner.real);
    add_file(arena, runtime, WASMTIME_LIBRARY, library.real);
    library_elf.interpreter = runner_elf.interpreter;
    list_each (name, &runner_elf.needed)
        if (!text_equal(*name, WASMTIME_LIBRARY))
            list_push(arena, &library_elf.needed, *name);
    if (!add_libraries(&resolver, &library, &library_elf))
        return false;
    add_found(&resolver, runtime);
    return true;
}

bool wasm_runtime_identify(struct arena *arena, const struct wasm_runtime *runtime,
                           const char **identity, struct error *error)
{
    char boot[64];
    if (!fd_read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof boot))
        return fail_errno(error, "cannot tell this boot from others");
    *identity = text_format(arena, "%s", boot);
    for (const struct link *file = runtime->files.items; file < runtime->files.items + 2; file++) {
        struct stat status;
        if (stat(file->target, &status) != 0)
            return fail_errno(error, "cannot look at \"%s\"", file->target);
        *identity = text_format(arena, "%s %ju %ju %jd.%ld", *identity, (uintmax_t)status.st_dev,
                                (uintmax_t)status.st_ino, (intmax_t)status.st_ctim.tv_sec,
                                status.st_ctim.tv_nsec);
    }
    return true;
}

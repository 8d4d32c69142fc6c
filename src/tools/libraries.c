#include "tools/libraries.h"

#include <stdlib.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"

enum { MAX_LIBRARIES = 1024, MAX_RUN_PATH_FOLDERS = 64, LOADER_CACHE_MAX_SIZE = 16 << 20 };

static const struct strings default_folders =
    NAMES("/lib/" MULTIARCH, "/usr/lib/" MULTIARCH, "/lib64", "/usr/lib64", "/lib", "/usr/lib");

/* The program or one of its libraries. */
struct object {
    struct found file;
    struct elf elf;
    struct strings rpath; /* its own, then those of the objects that led to it */
    bool steered;         /* it or one of those is hostile */
    bool needs_cache;     /* the loader would not find it otherwise */
};

struct load {
    struct resolver *resolver;
    struct strings names; /* looked for so far */
    struct LIST(struct object) objects;
};

static struct strings run_path_folders(struct arena *arena, const struct object *object,
                                       const char *run_path)
{
    struct strings entries = text_split(arena, run_path ?: "", ":");
    struct strings folders = {0};
    list_each (entry, &entries) {
        const char *rest = text_after(*entry, "$ORIGIN") ?: text_after(*entry, "${ORIGIN}");
        const char *folder =
            rest ? text_format(arena, "%s%s", path_parent(arena, object->file.real), rest) : *entry;
        if (folder[0] == '/' && folders.count < MAX_RUN_PATH_FOLDERS)
            list_push(arena, &folders, folder);
    }
    return folders;
}

/* A hostile file could otherwise name any program, or any ELF file of the operator's, as a library.
 */
static bool may_load(const struct resolver *resolver, const struct object *user,
                     const struct found *file, bool by_its_path)
{
    if (is_granted(resolver, file->real) || !(user->steered || file->steered))
        return true;
    return strstr(path_name(file->real), ".so") &&
           (is_system_path(file->real) || !(by_its_path || file->steered));
}

/* `by_its_path` if `user` said where to look, and not the operator or the system. */
static bool read_library(struct resolver *resolver, const struct object *user, const char *path,
                         bool by_its_path, struct object *library)
{
    struct image image;
    if (path[0] != '/' || !look_at(resolver, path, &library->file) ||
        !may_load(resolver, user, &library->file, by_its_path) ||
        !look_inside(resolver, &library->file, &image))
        return false;
    bool is_elf = elf_read(resolver->arena, &image, &library->elf);
    fd_close(&image.fd);
    return is_elf && library->elf.machine == user->elf.machine;
}

static bool find_in(struct resolver *resolver, const struct object *user, struct strings folders,
                    const char *name, bool by_its_path, struct object *library)
{
    list_each (folder, &folders)
        if (read_library(resolver, user, path_join(resolver->arena, *folder, name), by_its_path,
                         library))
            return true;
    return false;
}

static bool find_by_variable(struct resolver *resolver, const struct object *user, const char *name,
                             struct object *library)
{
    const char *value = getenv("LD_LIBRARY_PATH");
    if (!value ||
        !find_in(resolver, user, text_split(resolver->arena, value, ":"), name, false, library))
        return false;
    grant_variable(resolver, "LD_LIBRARY_PATH", value);
    return true;
}

static bool find_in_cache(struct resolver *resolver, const struct object *user, const char *name,
                          struct object *library)
{
    struct error ignored; /* the loader does without its cache too */
    bool exists = !observe(&resolver->observations, SEEN_CONTENT, LOADER_CACHE).failure;
    if (!resolver->loader_cache.data &&
        !file_read(resolver->arena, LOADER_CACHE, LOADER_CACHE_MAX_SIZE, &resolver->loader_cache,
                   &ignored)) {
        resolver->loader_cache = bytes_of("");
        resolver->observations.are_incomplete |= exists;
    }
    struct strings paths = loader_cache_find(resolver->arena, resolver->loader_cache, name);
    list_each (path, &paths)
        if (read_library(resolver, user, *path, false, library)) {
            library->needs_cache =
                !strings_contain(&default_folders, path_parent(resolver->arena, *path));
            return true;
        }
    return false;
}

static bool find_library(struct resolver *resolver, const struct object *user, const char *name,
                         struct object *library)
{
    if (strchr(name, '/'))
        return read_library(resolver, user, name, true, library);
    struct strings runpath = run_path_folders(resolver->arena, user, user->elf.runpath);
    /* The C library is where its loader expects it, which spares most runs the cache. */
    return (!user->elf.runpath && find_in(resolver, user, user->rpath, name, true, library)) ||
           find_by_variable(resolver, user, name, library) ||
           find_in(resolver, user, runpath, name, true, library) ||
           (!text_equal(name, "libc.so.6") && find_in_cache(resolver, user, name, library)) ||
           find_in(resolver, user, default_folders, name, false, library);
}

static void queue_object(struct load *load, struct object object, const struct object *user)
{
    struct arena *arena = load->resolver->arena;
    object.steered = object.file.hostile || (user && user->steered);
    object.rpath = run_path_folders(arena, &object, object.elf.runpath ? NULL : object.elf.rpath);
    if (user && object.rpath.count + user->rpath.count <= MAX_RUN_PATH_FOLDERS)
        strings_extend(arena, &object.rpath, &user->rpath);
    list_push(arena, &load->objects, object);
}

static bool is_sanitizer(const char *name)
{
    return text_after(name, "libasan.") || text_after(name, "liblsan.") ||
           text_after(name, "libhwasan.") || text_after(name, "libclang_rt.");
}

static bool add_needed(struct load *load, const struct object *user, const char *name)
{
    struct resolver *resolver = load->resolver;
    if (strings_contain(&load->names, name))
        return true;
    if (load->names.count == MAX_LIBRARIES)
        return fail(resolver->error, ERROR_INVALID, "it needs more than the limit of %d libraries",
                    MAX_LIBRARIES);
    list_push(resolver->arena, &load->names, name);
    if (is_sanitizer(name))
        grant_need(resolver, NEED_TRACE);
    struct object library = {0};
    if (!find_library(resolver, user, name, &library))
        return true;
    queue_object(load, library, user);
    return grant(resolver, &library.file) &&
           (!library.needs_cache || grant_matches(resolver, "/", LOADER_CACHE));
}

static bool add_loader(struct load *load, const struct object *program)
{
    struct object loader;
    list_push(load->resolver->arena, &load->names, path_name(program->elf.interpreter));
    if (read_library(load->resolver, program, program->elf.interpreter, true, &loader))
        return grant(load->resolver, &loader.file);
    return fail(load->resolver->error, ERROR_INVALID,
                "its loader \"%s\" is not installed: if it is there, grant it with --read",
                program->elf.interpreter);
}

bool add_libraries(struct resolver *resolver, const struct found *program, const struct elf *elf)
{
    struct load load = {resolver};
    queue_object(&load, (struct object){*program, *elf}, NULL);
    if (elf->interpreter && !add_loader(&load, &load.objects.items[0]))
        return false;
    for (size_t i = 0; i < load.objects.count; i++) {
        struct object user = load.objects.items[i]; /* the list moves as it grows */
        list_each (name, &user.elf.needed)
            if (!add_needed(&load, &user, *name) || !check_effort(resolver))
                return false;
    }
    return true;
}

#include "control/wasm_profile.h"

#define FUNCTION(name) PREVIEW_1 "." #name
#define INTERFACE(name) "wasi:" name "@0.2"

/* clang-format off */
/* Besides the module's own affairs, the calls on what is already open. Standard libraries import
 * these whatever the program does, and without a grant they have only the three streams to act on. */
static const char *const always[] = {
    FUNCTION(args_get), FUNCTION(args_sizes_get), FUNCTION(environ_get), FUNCTION(environ_sizes_get),
    FUNCTION(clock_res_get), FUNCTION(clock_time_get), FUNCTION(poll_oneoff), FUNCTION(proc_exit),
    FUNCTION(random_get), FUNCTION(sched_yield),
    FUNCTION(fd_advise), FUNCTION(fd_allocate), FUNCTION(fd_close), FUNCTION(fd_datasync),
    FUNCTION(fd_fdstat_get), FUNCTION(fd_fdstat_set_flags), FUNCTION(fd_fdstat_set_rights),
    FUNCTION(fd_filestat_get), FUNCTION(fd_filestat_set_size), FUNCTION(fd_filestat_set_times),
    FUNCTION(fd_pread), FUNCTION(fd_prestat_dir_name), FUNCTION(fd_prestat_get), FUNCTION(fd_pwrite),
    FUNCTION(fd_read), FUNCTION(fd_readdir), FUNCTION(fd_renumber), FUNCTION(fd_seek),
    FUNCTION(fd_sync), FUNCTION(fd_tell), FUNCTION(fd_write),
    INTERFACE("cli/environment"), INTERFACE("cli/exit"), INTERFACE("cli/stderr"),
    INTERFACE("cli/stdin"), INTERFACE("cli/stdout"), INTERFACE("cli/terminal-input"),
    INTERFACE("cli/terminal-output"), INTERFACE("cli/terminal-stderr"),
    INTERFACE("cli/terminal-stdin"), INTERFACE("cli/terminal-stdout"),
    INTERFACE("clocks/monotonic-clock"), INTERFACE("clocks/wall-clock"),
    INTERFACE("filesystem/preopens"), INTERFACE("filesystem/types"),
    INTERFACE("io/error"), INTERFACE("io/poll"), INTERFACE("io/streams"),
    INTERFACE("random/insecure"), INTERFACE("random/insecure-seed"), INTERFACE("random/random"),
    INTERFACE("sockets/network"), INTERFACE("sockets/tcp"), INTERFACE("sockets/udp"),
};
static const char *const reading[] = {
    FUNCTION(path_filestat_get), FUNCTION(path_open), FUNCTION(path_readlink),
};
static const char *const writing[] = {
    FUNCTION(path_create_directory), FUNCTION(path_filestat_set_times), FUNCTION(path_link),
    FUNCTION(path_remove_directory), FUNCTION(path_rename), FUNCTION(path_symlink),
    FUNCTION(path_unlink_file),
};
static const char *const connecting[] = {
    INTERFACE("sockets/instance-network"), INTERFACE("sockets/ip-name-lookup"),
    INTERFACE("sockets/tcp-create-socket"), INTERFACE("sockets/udp-create-socket"),
};

#define NAMES(array) {(const char **)(array), COUNT_OF(array)}
static const struct {
    const char *group, *cure;
    struct strings imports;
} table[] = {
    {WASM_GROUP_RUNNER, NULL, NAMES(always)},
    {WASM_GROUP_READ, "grant a folder with --workspace or --read", NAMES(reading)},
    {WASM_GROUP_WRITE, "grant a folder with --workspace or --write", NAMES(writing)},
    {WASM_GROUP_SOCKETS, "grant a destination with --net", NAMES(connecting)},
};
/* clang-format on */

struct strings wasm_imports(struct arena *arena, const struct strings *groups)
{
    struct strings imports = {0};
    array_each (row, table)
        if (strings_contain(groups, row->group))
            strings_extend(arena, &imports, &row->imports);
    strings_sort_unique(&imports);
    return imports;
}

bool wasm_import_is_among(const struct strings *imports, const char *import)
{
    list_each (allowed, imports) {
        const char *rest = text_after(import, *allowed);
        bool has_patch_version = rest && strchr(*allowed, '@') && rest[0] == '.' && rest[1] &&
                                 !rest[1 + strspn(rest + 1, "0123456789")];
        if (rest && (!*rest || has_patch_version))
            return true;
    }
    return false;
}

const char *wasm_import_cure(const char *import)
{
    array_each (row, table)
        if (wasm_import_is_among(&row->imports, import))
            return row->cure;
    return NULL;
}

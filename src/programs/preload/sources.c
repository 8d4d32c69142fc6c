/* Lists the files that a template reads, so that its image can be dropped when one changes. */
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "programs/preload/freezer.h"

static struct {
    char *paths; /* NULL in a process that has been resumed */
    size_t size;
} sources;

void sources_start(void)
{
    sources.paths = map_workbench(IMAGE_MAX_SOURCES_BYTES);
}

/* Not the cell's own files, nor bytecode, which stands for its source. */
void sources_note(const char *path)
{
    static const char *const own[] = {"/dev/", "/proc/", "/sys/", "/tmp/hutch/", "/memfd:"};
    if (!sources.paths || path[0] != '/' || strstr(path, "/__pycache__/"))
        return;
    for (size_t i = 0; i < sizeof own / sizeof *own; i++)
        if (strncmp(path, own[i], strlen(own[i])) == 0)
            return;
    size_t size = strlen(path) + 1, at = __atomic_fetch_add(&sources.size, size, __ATOMIC_RELAXED);
    check(at + size <= IMAGE_MAX_SOURCES_BYTES, "the imports read too many files");
    memcpy(sources.paths + at, path, size);
}

/* Python opens its files by this. */
__attribute__((visibility("default"))) int open64(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    bool makes = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
    mode_t mode = makes ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (!makes && !(flags & O_DIRECTORY))
        sources_note(path);
    return openat(AT_FDCWD, path, flags, mode);
}

struct image_sources sources_write(uint64_t offset)
{
    check(pwrite(NEW_IMAGE_FD, sources.paths, sources.size, (off_t)offset) == (ssize_t)sources.size,
          "its memory cannot be written out");
    return (struct image_sources){offset, sources.size};
}

void sources_stop(void)
{
    sources.paths = NULL;
}

/* Lists the files and folders that a template reads, so that its image can be dropped when one
 * changes. */
#include <dirent.h>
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

static bool is_the_cells_own(const char *path)
{
    static const char *const folders[] = {"/dev", "/home/cell", "/proc",
                                          "/sys", "/tmp/hutch", "/workspace"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++)
        if (strncmp(path, folders[i], strlen(folders[i])) == 0 &&
            strchr("/", path[strlen(folders[i])]))
            return true;
    return strcmp(path, "/tmp") == 0;
}

/* Bytecode is left out, since it stands for its source. */
void sources_note(const char *path)
{
    if (!sources.paths || path[0] != '/' || is_the_cells_own(path) || strstr(path, "/__pycache__"))
        return;
    size_t size = strlen(path) + 1, at = __atomic_fetch_add(&sources.size, size, __ATOMIC_RELAXED);
    check(at + size <= IMAGE_MAX_SOURCES_BYTES, "the imports read too many files");
    memcpy(sources.paths + at, path, size);
}

/* Python opens its files by this. */
__attribute__((visibility("default"))) int open64(const char *file, int oflag, ...)
{
    va_list rest;
    va_start(rest, oflag);
    bool makes = oflag & O_CREAT || (oflag & O_TMPFILE) == O_TMPFILE;
    mode_t mode = makes ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (!makes && !(oflag & O_DIRECTORY))
        sources_note(file);
    return openat(AT_FDCWD, file, oflag, mode);
}

/* And it lists folders by this, each package's among them. */
__attribute__((visibility("default"))) DIR *opendir(const char *name)
{
    int fd = openat(AT_FDCWD, name, O_RDONLY | O_DIRECTORY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    sources_note(name);
    DIR *folder = fdopendir(fd);
    if (!folder)
        close(fd);
    return folder;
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

/* What the freezer uses in place of malloc() and stdio, whose state belongs to the image. */
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "programs/preload/freezer.h"

void check(bool holds, const char *complaint)
{
    if (!holds)
        syscall(SYS_exit_group, write(STDERR_FILENO, complaint, strlen(complaint)) < 0 ? 2 : 1);
}

/* The image's writer knows it by its name. */
void *map_workbench(size_t size)
{
    int bench = memfd_create("workbench", 0);
    void *memory = ftruncate(bench, (off_t)size) == 0
                       ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, bench, 0)
                       : MAP_FAILED;
    check(memory != MAP_FAILED, "it has no memory left");
    close(bench);
    return memory;
}

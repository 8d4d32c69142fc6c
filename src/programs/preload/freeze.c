/* Preloaded into the template interpreter. When that sends itself SIGUSR2, the handler writes the
 * whole process to NEW_IMAGE_FD and exits. In each process that is resumed from the image, the same
 * handler returns instead, and the kernel takes the registers back from its frame. */
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "programs/preload/freezer.h"

enum { ARENA_ALIGNMENT = 1 << 20 };

/* What the kernel holds for a process, and a new one must be told again. */
static struct {
    sigjmp_buf handler;
    struct sigaction actions[NSIG];
    char name[16];
    int *thread_id;
    void *robust_list;
    size_t robust_list_size;
} kept;

/* Python's arenas are laid side by side, far below the libraries, to be told from other memory. */
static struct {
    char *start, *end;
    bool is_closed;
} arenas;

/* PyObjectArenaAllocator, which has been the same since Python 3.4. */
struct arena_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void (*free)(void *context, void *arena, size_t size);
};
__attribute__((weak)) void PyObject_SetArenaAllocator(struct arena_allocator *allocator);

void check(bool holds, const char *complaint)
{
    if (!holds)
        _exit(write(STDERR_FILENO, complaint, strlen(complaint)) < 0 ? 2 : 1);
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

bool is_in_an_arena(uint64_t address)
{
    return address >= (uint64_t)arenas.start && address < (uint64_t)arenas.end;
}

static void *allocate_arena(void *context, size_t size)
{
    char *arena = mmap(arenas.is_closed ? NULL : arenas.end, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!arenas.is_closed && arena == arenas.end)
        arenas.end += (size + ARENA_ALIGNMENT - 1) / ARENA_ALIGNMENT * ARENA_ALIGNMENT;
    return arena == MAP_FAILED ? NULL : arena;
}

static void free_arena(void *context, void *arena, size_t size)
{
    munmap(arena, size);
}

/* Python has no way to C's exit() that does not first take the interpreter apart. */
__attribute__((visibility("default"))) void _exit(int status)
{
    enum { WITH_C_EXIT_HANDLERS = 0x68750000 }; /* as hutch_exit.py has it */
    if ((status & ~0xff) == WITH_C_EXIT_HANDLERS)
        exit(status & 0xff);
    for (;;)
        syscall(SYS_exit_group, status);
}

static void revive(void)
{
    sources_stop();
    *kept.thread_id = (int)syscall(SYS_set_tid_address, kept.thread_id);
    prctl(PR_SET_NAME, kept.name);
    syscall(SYS_set_robust_list, kept.robust_list, kept.robust_list_size);
    for (int number = 1; number < NSIG; number++)
        if (kept.actions[number].sa_handler != SIG_DFL && number != SIGUSR2)
            sigaction(number, &kept.actions[number], NULL);
    siglongjmp(kept.handler, 1);
}

static void on_signal(int number)
{
    arenas.is_closed = true;
    for (int each = 1; each < NSIG; each++)
        sigaction(each, NULL, &kept.actions[each]);
    check(prctl(PR_GET_TID_ADDRESS, &kept.thread_id) == 0,
          "the kernel lacks CONFIG_CHECKPOINT_RESTORE");
    prctl(PR_GET_NAME, kept.name);
    syscall(SYS_get_robust_list, 0, &kept.robust_list, &kept.robust_list_size);
    if (sigsetjmp(kept.handler, 0) == 0)
        write_image(revive);
}

__attribute__((constructor)) static void await_the_signal(void)
{
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_signal}, NULL);
    sources_start();
    arenas.start = arenas.end =
        (char *)(((uint64_t)&arenas - (1ULL << 40)) / ARENA_ALIGNMENT * ARENA_ALIGNMENT);
    if (PyObject_SetArenaAllocator)
        PyObject_SetArenaAllocator(&(struct arena_allocator){NULL, allocate_arena, free_arena});
}

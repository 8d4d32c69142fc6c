/* Python's arenas are laid side by side, far below the libraries, to be told from other memory. */
#include <sys/mman.h>

#include "programs/preload/freezer.h"

enum { ARENA_ALIGNMENT = 1 << 20 };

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

void arenas_start(void)
{
    arenas.start = arenas.end =
        (char *)(((uint64_t)&arenas - (1ULL << 40)) / ARENA_ALIGNMENT * ARENA_ALIGNMENT);
    if (PyObject_SetArenaAllocator)
        PyObject_SetArenaAllocator(&(struct arena_allocator){NULL, allocate_arena, free_arena});
}

void arenas_close(void)
{
    arenas.is_closed = true;
}

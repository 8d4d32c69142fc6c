/* The ways to hold memory, for a limit that must count each of them, and count it once. */
#include "probe.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arena.h"

enum { MAX_MIB = 1024, HOLD_US = 700000, SHARERS = 4 };

static char *touch(int flags, int fd, size_t size)
{
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0);
    if (memory == MAP_FAILED)
        _exit(report(-1) + 1);
    return memset(memory, 1, size);
}

static void in_private_pages(size_t size)
{
    touch(MAP_PRIVATE | MAP_ANONYMOUS, -1, size);
}

static void in_shared_pages(size_t size)
{
    touch(MAP_SHARED | MAP_ANONYMOUS, -1, size);
}

static int filled(int fd, size_t size)
{
    if (fallocate(fd, 0, 0, (off_t)size) != 0)
        _exit(report(-1) + 1);
    return fd;
}

static void in_a_memfd(size_t size)
{
    filled(memfd_create("held", 0), size);
}

static void in_a_mapped_memfd(size_t size)
{
    touch(MAP_SHARED, filled(memfd_create("held", 0), size), size);
}

static void in_a_mapped_file(size_t size)
{
    touch(MAP_SHARED, filled(open("/dev/shm/held", O_RDWR | O_CREAT, 0600), size), size);
}

static void in_a_file_and_pages(size_t size)
{
    filled(open("/tmp/held", O_RDWR | O_CREAT, 0600), size / 2);
    in_private_pages(size / 2);
}

static void in_segments(size_t size, int pieces, int detach)
{
    for (int i = 0; i < pieces; i++) {
        char *memory = shmat(shmget(IPC_PRIVATE, size / pieces, 0600), NULL, 0);
        if (memory == MAP_FAILED)
            _exit(report(-1) + 1);
        memset(memory, 1, size / pieces);
        if (detach)
            shmdt(memory);
    }
}

static void in_a_segment(size_t size)
{
    in_segments(size, 1, 0);
}

static void in_detached_segments(size_t size)
{
    in_segments(size, 16, 1);
}

static void in_children(size_t size)
{
    for (int i = 0; i < SHARERS; i++) {
        if (fork() == 0) {
            in_private_pages(size / SHARERS);
            _exit(usleep(HOLD_US));
        }
    }
}

static void shared_with_children(size_t size)
{
    in_private_pages(size);
    for (int i = 0; i < SHARERS; i++)
        if (fork() == 0)
            _exit(usleep(2 * HOLD_US));
}

static int rest(void *unused)
{
    return usleep(HOLD_US / 4);
}

static void lent_to_a_child(size_t size)
{
    static char stack[1 << 14];
    in_private_pages(size);
    clone(rest, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
}

static void *hold_and_exit(void *size)
{
    in_private_pages((size_t)size);
    usleep(HOLD_US);
    _exit(0);
}

static void after_the_first_thread(size_t size)
{
    pthread_t thread;
    pthread_create(&thread, NULL, hold_and_exit, (void *)size);
    syscall(SYS_exit, 0);
}

static const struct {
    const char *name;
    void (*take)(size_t size);
} ways[] = {
    {"private", in_private_pages},
    {"shared", in_shared_pages},
    {"memfd", in_a_memfd},
    {"mapped-memfd", in_a_mapped_memfd},
    {"mapped-file", in_a_mapped_file},
    {"file-and-pages", in_a_file_and_pages},
    {"segment", in_a_segment},
    {"detached-segments", in_detached_segments},
    {"children", in_children},
    {"forked", shared_with_children},
    {"vforked", lent_to_a_child},
    {"leaderless", after_the_first_thread},
};

int hold_memory(char **words)
{
    array_each (way, ways) {
        if (strcmp(way->name, words[0]) != 0)
            continue;
        way->take((size_t)MIN(number(words[1]), MAX_MIB) << 20);
        usleep(HOLD_US);
        while (wait(NULL) > 0)
            continue;
        return 0;
    }
    return 2;
}

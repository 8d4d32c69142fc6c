#include "episode/shelf.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/loop.h"

enum { MOST_KEPT = 4, KEPT_US = 60000000, QUEUE_BYTE = 0 };

struct tag {
    char key[DIGEST_DIGITS];
    int64_t made_us;
};

bool shelf_make(struct arena *arena, struct shelf *shelf, struct error *error)
{
    int ends[2];
    shelf->lock = arena_keep_fd(arena, memfd_create("shelf", MFD_CLOEXEC));
    if (shelf->lock < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0)
        return fail_errno(error, "cannot make a socket");
    shelf->in = arena_keep_fd(arena, ends[0]);
    shelf->out = arena_keep_fd(arena, ends[1]);
    return true;
}

/* A lock is a process's own, and goes with it if it is killed. */
static bool lock(const struct shelf *shelf, off_t byte, int how, short type)
{
    struct flock range = {.l_type = type, .l_start = byte, .l_len = 1};
    return TEMP_FAILURE_RETRY(fcntl(shelf->lock, how, &range)) == 0;
}

/* Takes each from the front and puts it at the back, unless it is old or room is needed. */
static int search(const struct shelf *shelf, const char *key)
{
    int waiting = 0, found = -1;
    if (!lock(shelf, QUEUE_BYTE, F_SETLKW, F_WRLCK))
        return -1;
    ioctl(shelf->out, FIONREAD, &waiting);
    for (size_t left = (size_t)waiting / sizeof(struct tag); left; left--) {
        struct tag tag;
        SCOPED_FD fd = -1;
        if (fd_receive(shelf->out, &tag, sizeof tag, &fd, 1) != sizeof tag ||
            monotonic_us() - tag.made_us > KEPT_US || left > MOST_KEPT)
            continue;
        fd_send(shelf->in, &tag, sizeof tag, &fd, 1);
        if (found < 0 && memcmp(tag.key, key, sizeof tag.key) == 0)
            found = fd_take(&fd);
    }
    lock(shelf, QUEUE_BYTE, F_SETLK, F_UNLCK);
    return found;
}

static void put(const struct shelf *shelf, const char *key, int fd)
{
    struct tag tag = {.made_us = monotonic_us()};
    memcpy(tag.key, key, sizeof tag.key);
    fd_send(shelf->in, &tag, sizeof tag, &fd, 1);
}

/* Each key has a byte of the lock file, so that a slow maker holds up only those who want the same
 * thing. Whoever has the byte searches again, since its last holder may just have finished. */
int shelf_obtain(const struct shelf *shelf, const char *key, const struct maker *maker)
{
    if (!shelf)
        return maker->make(maker->context);
    char digits[13] = {0};
    off_t own = QUEUE_BYTE + 1 + strtoll(memcpy(digits, key, sizeof digits - 1), NULL, 16);
    int fd;
    while ((fd = search(shelf, key)) < 0 && !lock(shelf, own, F_SETLK, F_WRLCK) &&
           (errno == EAGAIN || errno == EACCES))
        if (!maker->pause(maker->context))
            return -1;
    if (fd < 0 && (fd = search(shelf, key)) < 0 && (fd = maker->make(maker->context)) >= 0)
        put(shelf, key, fd);
    lock(shelf, own, F_SETLK, F_UNLCK);
    return fd;
}

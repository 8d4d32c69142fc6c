#include "episode/shelf.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/loop.h"

enum { MOST_KEPT = 4, KEPT_US = 60000000 };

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

/* Takes each from the front and puts it at the back, unless it is old or room is needed. */
static int search(const struct shelf *shelf, const char *key)
{
    int waiting = 0, found = -1;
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
    return found;
}

/* The lock is a process's own, and goes with it if it is killed. */
int shelf_obtain(const struct shelf *shelf, const char *key, int (*make)(void *context),
                 void *context)
{
    if (!shelf || TEMP_FAILURE_RETRY(lockf(shelf->lock, F_LOCK, 0)) != 0)
        return make(context);
    int fd = search(shelf, key);
    if (fd < 0 && (fd = make(context)) >= 0) {
        struct tag tag = {.made_us = monotonic_us()};
        memcpy(tag.key, key, sizeof tag.key);
        fd_send(shelf->in, &tag, sizeof tag, &fd, 1);
    }
    if (lockf(shelf->lock, F_ULOCK, 0) != 0)
        abort(); /* which unlocks it too */
    return fd;
}

#include "jobs/template_cache.h"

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

bool template_cache_make(struct arena *arena, struct template_cache *templates, struct error *error)
{
    int ends[2];
    templates->lock = arena_keep_fd(arena, memfd_create("templates", MFD_CLOEXEC));
    if (templates->lock < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0)
        return fail_errno(error, "cannot make a socket");
    templates->in = arena_keep_fd(arena, ends[0]);
    templates->out = arena_keep_fd(arena, ends[1]);
    return true;
}

/* A lock is a process's own, and goes with it if it is killed. */
static bool lock(const struct template_cache *templates, off_t byte, int how, short type)
{
    struct flock range = {.l_type = type, .l_start = byte, .l_len = 1};
    return TEMP_FAILURE_RETRY(fcntl(templates->lock, how, &range)) == 0;
}

/* Takes each from the front and puts it at the back, unless it is old, room is needed, or it is the
 * one that was made at `*made_us`. Sets that for the one that it finds. */
static int search(const struct template_cache *templates, const char *key, int64_t *made_us)
{
    int64_t stale_us = *made_us;
    int waiting = 0, found = -1;
    if (!lock(templates, QUEUE_BYTE, F_SETLKW, F_WRLCK))
        return -1;
    ioctl(templates->out, FIONREAD, &waiting);
    for (size_t left = (size_t)waiting / sizeof(struct tag); left; left--) {
        struct tag tag;
        SCOPED_FD fd = -1;
        if (fd_receive(templates->out, &tag, sizeof tag, &fd, 1) != sizeof tag ||
            monotonic_us() - tag.made_us > KEPT_US || left > MOST_KEPT || tag.made_us == stale_us)
            continue;
        fd_send(templates->in, &tag, sizeof tag, &fd, 1);
        if (found < 0 && memcmp(tag.key, key, sizeof tag.key) == 0) {
            found = fd_take(&fd);
            *made_us = tag.made_us;
        }
    }
    lock(templates, QUEUE_BYTE, F_SETLK, F_UNLCK);
    return found;
}

static int find_current(const struct template_cache *templates, const char *key,
                        const struct maker *maker)
{
    int64_t made_us = -1;
    int fd;
    while ((fd = search(templates, key, &made_us)) >= 0 && !maker->is_current(fd))
        close(fd);
    return fd;
}

static void put(const struct template_cache *templates, const char *key, int fd)
{
    struct tag tag = {.made_us = monotonic_us()};
    memcpy(tag.key, key, sizeof tag.key);
    fd_send(templates->in, &tag, sizeof tag, &fd, 1);
}

/* Each key has a byte of the lock file, so that a slow maker holds up only those who want the same
 * thing. Whoever has the byte searches again, since its last holder may just have finished. */
int template_cache_obtain(const struct template_cache *templates, const char *key,
                          const struct maker *maker)
{
    if (!templates)
        return maker->make(maker->context);
    char digits[13] = {0};
    off_t own = QUEUE_BYTE + 1 + strtoll(memcpy(digits, key, sizeof digits - 1), NULL, 16);
    int fd;
    while ((fd = find_current(templates, key, maker)) < 0 &&
           !lock(templates, own, F_SETLK, F_WRLCK) && (errno == EAGAIN || errno == EACCES))
        if (!maker->pause(maker->context))
            return -1;
    if (fd < 0 && (fd = find_current(templates, key, maker)) < 0 &&
        (fd = maker->make(maker->context)) >= 0)
        put(templates, key, fd);
    lock(templates, own, F_SETLK, F_UNLCK);
    return fd;
}

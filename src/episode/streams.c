#include "episode/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/fd.h"

struct pipe_end {
    struct loop *loop;
    int fd;
    struct bytes unsent, next;
    struct capture *capture; /* NULL once the command has ended */
    crypto_hash_sha256_state hash;
    struct buffer kept;
};

struct streams {
    struct pipe_end ends[3];
};

static void feed(void *context)
{
    struct pipe_end *end = context;
    ssize_t sent = end->unsent.size ? write(end->fd, end->unsent.data, end->unsent.size) : 0;
    if (sent > 0)
        end->unsent = (struct bytes){end->unsent.data + sent, end->unsent.size - (size_t)sent};
    if (!end->unsent.size) {
        end->unsent = end->next;
        end->next.size = 0;
    }
    if (!end->unsent.size || (sent < 0 && errno != EAGAIN)) {
        loop_remove(end->loop, feed, end);
        fd_close(&end->fd);
    }
}

static void take(struct pipe_end *end, const char *data, int64_t size)
{
    struct capture *capture = end->capture;
    size_t within = (size_t)MIN(size, MAX(capture->bound - capture->total, 0));
    capture->total += size;
    if (!within)
        return;
    crypto_hash_sha256_update(&end->hash, (const unsigned char *)data, within);
    if (capture->keeps)
        buffer_append(&end->kept, data, within);
    if (capture->forward)
        capture->forward(capture->context, (struct bytes){data, within});
}

static void complete(struct arena *arena, struct pipe_end *end)
{
    if (end->capture->keeps)
        end->capture->kept = buffer_finish(arena, &end->kept);
    crypto_hash_sha256_final(&end->hash, end->capture->digest);
    end->capture = NULL;
}

void capture_whole(struct arena *arena, struct capture *capture, struct bytes bytes)
{
    struct pipe_end end = {.capture = capture};
    crypto_hash_sha256_init(&end.hash);
    take(&end, bytes.data, (int64_t)bytes.size);
    complete(arena, &end);
}

static ssize_t read_some(struct pipe_end *end, size_t most)
{
    static char chunk[65536]; /* on the stack, each of its pages would be touched */
    ssize_t size = read(end->fd, chunk, MIN(most, sizeof chunk));
    if (size > 0 && end->capture)
        take(end, chunk, size);
    return size;
}

static void drain(void *context)
{
    struct pipe_end *end = context;
    if (read_some(end, SIZE_MAX) == 0) {
        loop_remove(end->loop, drain, end);
        fd_close(&end->fd);
    }
}

static void release(void *context)
{
    struct streams *streams = context;
    array_each (end, streams->ends) {
        fd_close(&end->fd);
        buffer_free(&end->kept);
    }
}

/* Only hutch's end is non-blocking. /dev/stdout reopens a pipe, which checks its owner. */
static bool make_pipe(struct pipe_end *end, bool inward, uid_t owner, int *theirs)
{
    int fds[2];
    if (pipe2(fds, O_CLOEXEC) != 0)
        return false;
    end->fd = fds[inward];
    *theirs = fds[!inward];
    return fcntl(end->fd, F_SETFL, O_NONBLOCK) == 0 && fchown(end->fd, owner, (gid_t)-1) == 0;
}

bool streams_open(struct loop *loop, struct bytes preamble, struct bytes input,
                  struct capture captures[2], uid_t owner, struct streams **opened, int ends[3],
                  struct error *error)
{
    struct streams *streams = *opened = arena_new(loop->arena, struct streams);
    array_each (end, streams->ends)
        *end = (struct pipe_end){.loop = loop, .fd = -1};
    arena_defer(loop->arena, release, streams);
    for (int i = 0; i < 3; i++)
        if (!make_pipe(&streams->ends[i], i == STDIN_FILENO, owner, &ends[i]))
            return fail_errno(error, "cannot make the command's pipes");

    for (struct pipe_end *end = &streams->ends[1]; end <= &streams->ends[2]; end++) {
        end->capture = captures++;
        crypto_hash_sha256_init(&end->hash);
        loop_watch(loop, end->fd, POLLIN, drain, end);
    }
    streams->ends[0].unsent = preamble.size ? preamble : input;
    streams->ends[0].next = preamble.size ? input : preamble;
    if (preamble.size)
        fcntl(ends[0], F_SETPIPE_SZ,
              (int)MIN(preamble.size, 1 << 20)); /* fewer turns, if allowed */
    loop_watch(loop, streams->ends[0].fd, POLLOUT, feed, &streams->ends[0]);
    feed(&streams->ends[0]);
    return true;
}

void streams_finish(struct arena *arena, struct streams *streams)
{
    streams->ends[0].unsent.size = streams->ends[0].next.size = 0;
    feed(&streams->ends[0]);
    for (struct pipe_end *end = &streams->ends[1]; end <= &streams->ends[2]; end++) {
        int waiting = 0;
        if (end->fd >= 0)
            ioctl(end->fd, FIONREAD, &waiting);
        for (ssize_t size; waiting > 0 && (size = read_some(end, (size_t)waiting)) > 0;)
            waiting -= (int)size;
        complete(arena, end);
    }
}

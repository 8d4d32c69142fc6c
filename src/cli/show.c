#include "cli/show.h"

#include <errno.h>
#include <limits.h>
#include <sys/param.h>
#include <unistd.h>

struct outlet {
    struct loop *loop;
    int fd;
    bool is_terminal, broken;
    bool after_c2; /* in UTF-8, the C1 controls are 0xC2 and then 0x80 to 0x9F */
    struct buffer waiting;
    size_t sent;
};

struct show {
    struct outlet outlets[STREAM_COUNT];
};

static void release(void *context)
{
    struct show *show = context;
    array_each (outlet, show->outlets)
        buffer_free(&outlet->waiting);
}

struct show *show_new(struct loop *loop)
{
    struct show *show = arena_new(loop->arena, struct show);
    show->outlets[STREAM_STDOUT] = (struct outlet){loop, STDOUT_FILENO, isatty(STDOUT_FILENO)};
    show->outlets[STREAM_STDERR] = (struct outlet){loop, STDERR_FILENO, isatty(STDERR_FILENO)};
    arena_defer(loop->arena, release, show);
    return show;
}

/* The descriptor is shared with the caller and so stays blocking. A pipe that is ready takes
 * PIPE_BUF bytes at once. */
static void send_some(void *context)
{
    struct outlet *outlet = context;
    size_t size = MIN(outlet->waiting.size - outlet->sent, PIPE_BUF);
    ssize_t sent = write(outlet->fd, outlet->waiting.data + outlet->sent, size);
    outlet->broken = sent < 0 && errno != EAGAIN && errno != EINTR;
    outlet->sent += sent < 0 ? 0 : (size_t)sent;
    if (outlet->broken || outlet->sent == outlet->waiting.size) {
        outlet->sent = outlet->waiting.size = 0;
        loop_remove(outlet->loop, send_some, outlet);
    }
}

static void append_as_text(struct outlet *outlet, struct bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        unsigned char byte = (unsigned char)bytes.data[i];
        if ((byte < ' ' && byte != '\n' && byte != '\t' && byte != '\r') || byte == 0x7f)
            buffer_format(&outlet->waiting, "^%c", byte ^ 0x40);
        else if (outlet->after_c2 && byte >= 0x80 && byte <= 0x9f)
            buffer_append(&outlet->waiting, "\xbf", 1); /* makes it an inverted question mark */
        else
            buffer_append(&outlet->waiting, &byte, 1);
        outlet->after_c2 = byte == 0xc2;
    }
}

void show_bytes(void *show, enum stream stream, struct bytes bytes)
{
    struct outlet *outlet = &((struct show *)show)->outlets[stream];
    if (outlet->broken)
        return;
    if (!outlet->waiting.size)
        loop_watch(outlet->loop, outlet->fd, POLLOUT, send_some, outlet);
    if (outlet->is_terminal)
        append_as_text(outlet, bytes);
    else
        buffer_append(&outlet->waiting, bytes.data, bytes.size);
}

/* Both at once: a reader may want all of one stream before it takes any of the other. */
void show_finish(struct show *show, int stop)
{
    struct outlet *outlets = show->outlets;
    while (outlets[0].waiting.size || outlets[1].waiting.size) {
        struct pollfd polled[] = {{outlets[0].waiting.size ? outlets[0].fd : -1, POLLOUT},
                                  {outlets[1].waiting.size ? outlets[1].fd : -1, POLLOUT},
                                  {stop, POLLIN}};
        if (poll(polled, COUNT_OF(polled), -1) < 0 || (!polled[0].revents && !polled[1].revents))
            return;
        for (int stream = 0; stream < STREAM_COUNT; stream++)
            if (polled[stream].revents)
                send_some(&outlets[stream]);
    }
}

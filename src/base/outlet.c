#include "base/outlet.h"

#include <errno.h>
#include <limits.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

size_t outlet_backlog(const struct outlet *outlet)
{
    return outlet->waiting.size - outlet->sent;
}

/* A pipe that is ready takes PIPE_BUF bytes without blocking. */
static void write_some(void *context)
{
    struct outlet *outlet = context;
    const char *data = outlet->waiting.data + outlet->sent;
    ssize_t sent = send(outlet->fd, data, outlet_backlog(outlet), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno == ENOTSOCK)
        sent = write(outlet->fd, data, MIN(outlet_backlog(outlet), PIPE_BUF));
    outlet->broken = sent < 0 && errno != EAGAIN && errno != EINTR ? errno : 0;
    outlet->sent += sent < 0 ? 0 : (size_t)sent;
    if (outlet->broken || !outlet_backlog(outlet)) {
        outlet_free(outlet);
    } else if (outlet->sent > outlet_backlog(outlet)) {
        buffer_drop_front(&outlet->waiting, outlet->sent);
        outlet->sent = 0;
    }
}

void outlet_send(struct outlet *outlet, const void *data, size_t size)
{
    if (outlet->broken || !size)
        return;
    if (!outlet_backlog(outlet))
        loop_watch(outlet->loop, outlet->fd, POLLOUT, write_some, outlet);
    buffer_append(&outlet->waiting, data, size);
}

void outlet_free(struct outlet *outlet)
{
    loop_remove(outlet->loop, write_some, outlet);
    buffer_free(&outlet->waiting);
    outlet->sent = 0;
}

#include "base/lines.h"

#include <errno.h>
#include <unistd.h>

bool lines_fill(struct lines *lines)
{
    if (lines->searched - lines->taken > lines->longest) {
        lines->overlong = true;
        lines->taken = lines->searched;
    }
    buffer_drop_front(&lines->buffer, lines->taken);
    lines->searched -= lines->taken;
    lines->taken = 0;

    static char chunk[65536]; /* on the stack, each of its pages would be touched */
    ssize_t size = TEMP_FAILURE_RETRY(read(lines->fd, chunk, sizeof chunk));
    if (size < 0 && errno == EAGAIN)
        return true;
    lines->ended = size <= 0;
    buffer_append(&lines->buffer, chunk, size < 0 ? 0 : (size_t)size);
    return size >= 0;
}

bool lines_next(struct lines *lines, struct bytes *line)
{
    const char *data = lines->buffer.data;
    size_t size = lines->buffer.size;
    const char *found = size ? memchr(data + lines->searched, '\n', size - lines->searched) : NULL;
    size_t end = found ? (size_t)(found - data) : size;
    lines->searched = end;
    if (!found && !(lines->ended && (end > lines->taken || lines->overlong)))
        return false;
    *line = (struct bytes){data + lines->taken, end - lines->taken};
    if (lines->overlong || line->size > lines->longest)
        *line = (struct bytes){0};
    lines->overlong = false;
    lines->taken = lines->searched = end + (found != NULL);
    lines->number++;
    return true;
}

void lines_shrink(struct lines *lines)
{
    if (lines->taken < lines->buffer.size)
        return;
    buffer_free(&lines->buffer);
    lines->taken = lines->searched = 0;
}

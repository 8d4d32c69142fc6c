/* Lines from a descriptor, for a caller that waits on other things too. */
#pragma once

#include "base/text.h"

struct lines {
    int fd;
    size_t longest; /* of a line that is kept */
    size_t number;  /* of the latest line taken, from 1 */
    bool ended;
    struct buffer buffer;
    size_t taken, searched;
    bool overlong;
};

/* One read. Sets errno. */
bool lines_fill(struct lines *lines);
/* The next line without its end, good until the next fill; its `data` is NULL if it was too long.
 * False when no whole line is waiting. */
bool lines_next(struct lines *lines, struct bytes *line);
/* Frees the buffer if every line has been taken. */
void lines_shrink(struct lines *lines);

/* --show: a candidate's streams, passed on to hutch's own without ever making the supervisor wait
 * on a slow reader. On a terminal, control characters are spelled out instead of obeyed. */
#pragma once

#include "base/loop.h"
#include "schema/result.h"

struct show;

struct show *show_new(struct loop *loop);
void show_bytes(void *show, enum stream stream, struct bytes bytes);
/* Writes what is left. Once `stop` is ready, it waits only briefly for a reader. */
void show_finish(struct show *show, int stop);

/* The supervisor's end of the seccomp listener. A notice informs or prepares, and then the call
 * goes on to the kernel's own checks: the candidate can change what a pointer leads to, so nothing
 * is ever allowed because of what was read here. */
#pragma once

#include <sys/socket.h>

#include "base/loop.h"
#include "cell/cell.h"

struct notices {
    struct loop *loop;
    const struct cell *cell;
    int64_t memory; /* what sysinfo() reports */
    /* Called with the IPv4 or IPv6 address that a `connect` or a send names. May be NULL. */
    void (*on_destination)(void *context, const struct sockaddr_storage *address);
    void *context;
};

void notices_start(struct notices *notices);
void notices_stop(struct notices *notices);

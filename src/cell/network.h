/* A cell's network namespace. Making one is the slowest step of all, and needs no recipe, so a
 * short-lived process does it on another core while the supervisor works out the rest. */
#pragma once

#include "cell/cores.h"

struct cell_network {
    bool own_user; /* without privilege, a user namespace must come first, and be the cell's too */
    int user, net; /* the namespaces, or -1 */
    int failure;   /* an errno */
    struct errand maker;
};

/* `network` must stay where it is until cell_network_await() or cell_network_drop(). */
void cell_network_start(struct cell_network *network, bool own_user);
/* Sets errno. */
bool cell_network_await(struct cell_network *network);
void cell_network_drop(struct cell_network *network);

#include "cell/network.h"

#include <errno.h>
#include <linux/nsfs.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"

/* It writes to errno only if it fails, and then no cell is built. */
static int make_network(void *context)
{
    struct cell_network *network = context;
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_RUNNING};
    int control = -1;
    bool made = unshare(CLONE_NEWNET) == 0 &&
                (control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)) >= 0 &&
                ioctl(control, SIOCSIFFLAGS, &loopback) == 0 &&
                (network->net = ioctl(control, SIOCGSKNS)) >= 0 &&
                (!network->own_user || (network->user = ioctl(network->net, NS_GET_USERNS)) >= 0);
    network->failure = made ? 0 : errno ? errno : EPERM;
    if (control >= 0)
        close(control);
    return 0;
}

void cell_network_start(struct cell_network *network, bool own_user)
{
    network->own_user = own_user;
    network->user = network->net = -1;
    network->failure = ESRCH; /* stands if the maker is killed */
    if (!errand_start(&network->maker, make_network, network, own_user ? CLONE_NEWUSER : 0))
        network->failure = errno;
}

bool cell_network_await(struct cell_network *network)
{
    errand_await(&network->maker);
    errno = network->failure;
    return !network->failure;
}

void cell_network_drop(struct cell_network *network)
{
    cell_network_await(network);
    fd_close(&network->user);
    fd_close(&network->net);
}

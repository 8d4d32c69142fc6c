/* Files and sockets. */
#include "probe.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

static const char mark[] = "probe was here\n";

int try_read(char **words)
{
    char byte;
    int fd = open(words[0], O_RDONLY | O_NONBLOCK);
    return report(fd < 0 ? fd : read(fd, &byte, 1));
}

int try_write(char **words)
{
    int fd = open(words[0], O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK, 0644);
    return report(fd < 0 ? fd : write(fd, mark, strlen(mark)));
}

int try_connect(char **words)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)number(words[0])),
        .sin_addr = {htonl(INADDR_LOOPBACK)},
    };
    return report(connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&address, sizeof address));
}

int try_connect_unix(char **words)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", words[0]);
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + strlen(address.sun_path);
    if (address.sun_path[0] == '@')
        address.sun_path[0] = '\0';
    return report(connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&address, size));
}

int read_when_there(char **words)
{
    puts("ready");
    fflush(stdout);
    for (int tries = 0; tries < 3000 && access(words[0], F_OK) != 0; tries++)
        usleep(10000);
    return try_read(words);
}

/* Run by the operator, to play a launcher that has put something in a cell by mistake. */
int plant(char **words)
{
    int process = (int)syscall(SYS_pidfd_open, number(words[0]), 0);
    int namespaces = getuid() == 0 ? CLONE_NEWNS : CLONE_NEWNS | CLONE_NEWUSER;
    if (setns(process, namespaces) != 0 || mount("tmpfs", words[1], "tmpfs", 0, NULL) != 0 ||
        chdir(words[1]) != 0)
        return report(-1);
    return report(open("planted", O_WRONLY | O_CREAT, 0444));
}

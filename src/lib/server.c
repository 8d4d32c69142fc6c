/* Starts `hutch serve`. The caller may have threads, so it is spawned and never forked. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/internal.h"

static char **make_arguments(const char *program, const char *const *options)
{
    size_t count = 0;
    while (options && options[count])
        count++;
    char **arguments = calloc(count + 3, sizeof *arguments);
    if (!arguments)
        return NULL;
    arguments[0] = (char *)program;
    arguments[1] = "serve";
    for (size_t i = 0; i < count; i++)
        arguments[i + 2] = (char *)options[i];
    return arguments;
}

/* In a session of its own, so that Ctrl-C reaches only the caller. */
static int spawn(pid_t *pid, char **arguments, int input, int output)
{
    posix_spawn_file_actions_t streams;
    posix_spawnattr_t start;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&streams);
    posix_spawnattr_init(&start);
    posix_spawnattr_setsigmask(&start, &none);
    posix_spawnattr_setsigdefault(&start, &all);
    posix_spawnattr_setflags(&start,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int number = posix_spawn_file_actions_adddup2(&streams, input, STDIN_FILENO);
    number = number ?: posix_spawn_file_actions_adddup2(&streams, output, STDOUT_FILENO);
    number = number ?: posix_spawnp(pid, arguments[0], &streams, &start, arguments, environ);
    posix_spawnattr_destroy(&start);
    posix_spawn_file_actions_destroy(&streams);
    return number;
}

static void close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

int server_start(struct server *server, const char *program, const char *const *options)
{
    int input[2] = {-1, -1}, output[2] = {-1, -1};
    char **arguments = make_arguments(program, options);
    bool ready = arguments && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, input) == 0 &&
                 pipe2(output, O_CLOEXEC) == 0 && (server->replies = fdopen(output[0], "r"));
    int number = ready ? spawn(&server->pid, arguments, input[0], output[1]) : errno;
    server->requests = input[1];
    close_if_open(input[0]);
    close_if_open(output[1]);
    if (!server->replies)
        close_if_open(output[0]);
    free(arguments);
    return number;
}

/* If this fails the server is gone, which the reader of its replies finds too. */
void server_send(const struct server *server, char *line)
{
    size_t left = strlen(line);
    line[left++] = '\n';
    for (ssize_t sent = 0; left && sent >= 0; left -= (size_t)sent, line += sent)
        sent = TEMP_FAILURE_RETRY(send(server->requests, line, left, MSG_NOSIGNAL));
}

void server_hang_up(const struct server *server)
{
    shutdown(server->requests, SHUT_WR);
}

void server_reap(struct server *server)
{
    close_if_open(server->requests);
    if (server->replies)
        (void)fclose(server->replies);
    if (server->pid > 0)
        TEMP_FAILURE_RETRY(waitpid(server->pid, NULL, 0));
}

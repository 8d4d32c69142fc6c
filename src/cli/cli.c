#include "cli/cli.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/signalfd.h>

#include "base/fd.h"
#include "base/file.h"

int report_failure(const struct error *error)
{
    report_warning("%s", error->message);
    return EXIT_HUTCH_FAILED;
}

void report_warning(const char *format, ...)
{
    SCOPED_ARENA(scratch);
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "hutch: %s\n", text_printable(scratch, message));
}

bool print_json(int fd, json_t *value, struct error *error)
{
    SCOPED_BUFFER line = {0};
    json_append_line(&line, value);
    json_decref(value);
    return fd_write_all(fd, line.data, line.size) || fail_errno(error, "cannot write the output");
}

int catch_stop_signals(struct arena *arena)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as under nohup */
        sigaddset(&stops, SIGHUP);
    int fd = signalfd(-1, &stops, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd >= 0)
        sigprocmask(SIG_BLOCK, &stops, NULL);
    return arena_keep_fd(arena, fd);
}

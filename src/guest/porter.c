/* The porter: to the supervisor, an init whose commands run in the guest. */
#include "guest/porter.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"

enum { REQUESTS = STDIN_FILENO, REPORTS = STDOUT_FILENO };

struct porter {
    struct wire wire;
    struct guest_setup setup;
    bool ready;
    uint32_t next_channel;
    uint32_t streams; /* the first channel of the latest command */
};

static void spawn(struct porter *porter, const struct request *request, int fds[4])
{
    SCOPED_ARENA(scratch);
    SCOPED_BUFFER body = {0};
    struct bytes strings;
    must(lseek(fds[0], 0, SEEK_SET) == 0 &&
             file_read_fd(scratch, fds[0], INT32_MAX, &strings, &(struct error){0}),
         "read a command");
    close(fds[0]);
    buffer_append(&body, request, sizeof *request);
    buffer_append(&body, strings.data, strings.size);
    porter->streams = porter->next_channel;
    wire_send(&porter->wire, FRAME_SPAWN, porter->streams, body.data, body.size);
    for (int stream = 0; stream < 3; stream++)
        channel_open(&porter->wire, porter->next_channel++, fds[1 + stream],
                     stream == STDIN_FILENO ? CHANNEL_READS : CHANNEL_WRITES);
}

static void on_request(void *context)
{
    struct porter *porter = context;
    struct request request;
    int fds[4];
    if (fd_receive(REQUESTS, &request, sizeof request, fds, COUNT_OF(fds)) != sizeof request)
        _exit(1);
    if (request.kind == REQUEST_SPAWN)
        spawn(porter, &request, fds);
    else if (request.kind == REQUEST_KILL_COMMAND)
        wire_send(&porter->wire, FRAME_KILL, 0, NULL, 0);
}

static void pass_report(struct porter *porter, const struct frame *frame, const char *body)
{
    struct report report;
    frame_take(frame, body, &report, sizeof report);
    channel_await_written(&porter->wire, porter->streams + STDOUT_FILENO);
    channel_await_written(&porter->wire, porter->streams + STDERR_FILENO);
    must(fd_write_all(REPORTS, &report, sizeof report), "report");
}

static void on_frame(void *context, const struct frame *frame, const char *body)
{
    struct porter *porter = context;
    if (frame->kind == FRAME_HELLO) {
        clock_gettime(CLOCK_REALTIME, &porter->setup.now);
        wire_send(&porter->wire, FRAME_SETUP, 0, &porter->setup, sizeof porter->setup);
    } else if (frame->kind == FRAME_READY && !porter->ready) {
        porter->ready = true;
        must(fd_write_all(REPORTS, &(struct report){0}, sizeof(struct report)), "report");
    } else if (frame->kind == FRAME_REPORT && porter->ready) {
        pass_report(porter, frame, body);
    } else if (frame->kind == FRAME_DIAL) {
        errand_dial(&porter->wire, porter->next_channel++, frame, body);
    } else if (frame->kind == FRAME_LOOKUP) {
        errand_look_up(&porter->wire, frame, body);
    } else {
        give_up("the guest sent a frame of kind %u", frame->kind);
    }
}

static int64_t raise_the_file_limit(void)
{
    struct rlimit limit;
    must(getrlimit(RLIMIT_NOFILE, &limit) == 0, "read the limit on files");
    limit.rlim_cur = limit.rlim_max;
    must(setrlimit(RLIMIT_NOFILE, &limit) == 0, "raise the limit on files");
    return (int64_t)MIN(limit.rlim_max, GUEST_MOST_FILES);
}

void porter_main(char **arguments)
{
    SCOPED_ARENA(arena);
    struct loop loop = {arena};
    struct guest_setup setup = {strtoll(arguments[1], NULL, 10), strtoll(arguments[2], NULL, 10),
                                raise_the_file_limit()};
    struct porter porter = {
        {&loop, runtime_start(arguments[0], arguments + 3), FRAME_MAX_BYTES, on_frame, &porter},
        setup};
    signal(SIGPIPE, SIG_IGN);
    wire_start(&porter.wire);
    loop_watch(&loop, REQUESTS, POLLIN, on_request, &porter);
    for (;;)
        loop_turn(&loop);
}

/* Descriptors, files and the loop. */
#include "unit.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/loop.h"

static int pipe_holding(struct arena *arena, const char *text)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_true(fd_write_all(ends[1], text, strlen(text)));
    close(ends[1]);
    return arena_keep_fd(arena, ends[0]);
}

static void descriptors_travel_with_a_message(void **state)
{
    SCOPED_ARENA(arena);
    int pair[2], received[2], sent = pipe_holding(arena, "payload");
    char message[8];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
    assert_true(fd_send(pair[0], "hi", 3, &sent, 1));
    fd_close(&pair[0]);
    assert_int_equal(fd_receive(pair[1], message, sizeof message, received, 2), 3);
    assert_int_equal(received[1], -1);
    assert_int_equal(fcntl(received[0], F_GETFD), FD_CLOEXEC);
    assert_int_equal(read(arena_keep_fd(arena, received[0]), message, sizeof message), 7);
    assert_int_equal(fd_receive(arena_keep_fd(arena, pair[1]), message, 1, NULL, 0), 0);
}

static void reading_stops_at_the_limit(void **state)
{
    SCOPED_ARENA(arena);
    struct bytes content;
    struct error error;
    assert_true(file_read_fd(arena, pipe_holding(arena, "1234"), 4, &content, &error));
    assert_string_equal(content.data, "1234");
    assert_false(file_read_fd(arena, pipe_holding(arena, "12345"), 4, &content, &error));
    assert_false(file_read(arena, "/dev/zero", 100000, &content, &error));
    assert_contains(error.message, "limit of 100000 bytes");
}

static void folders_are_listed_without_dots(void **state)
{
    SCOPED_ARENA(arena);
    struct strings names = {0};
    SCOPED_FD folder = fd_open(AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY, 0);
    assert_true(folder_list(arena, folder, &names));
    assert_string_equal(strings_join(arena, &names, " "), text_format(arena, "%d", getpid()));
}

static void count_call(void *calls)
{
    ++*(int *)calls;
}

static void timers_fire_once_and_watches_until_removed(void **state)
{
    SCOPED_ARENA(arena);
    struct loop loop = {.arena = arena};
    int timer = 0, watch = 0;
    int64_t due_us = monotonic_us() + 2000;
    loop_at(&loop, due_us, count_call, &timer);
    loop_turn(&loop);
    assert_true(monotonic_us() >= due_us);

    loop_watch(&loop, pipe_holding(arena, "x"), POLLIN, count_call, &watch);
    loop_turn(&loop);
    loop_turn(&loop);
    assert_int_equal(timer, 1);
    loop_remove(&loop, count_call, &watch);
    loop_at(&loop, 0, count_call, &timer);
    loop_turn(&loop);
    assert_int_equal(watch, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(descriptors_travel_with_a_message),
        cmocka_unit_test(reading_stops_at_the_limit),
        cmocka_unit_test(folders_are_listed_without_dots),
        cmocka_unit_test(timers_fire_once_and_watches_until_removed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The byte stream between the porter and the agent: frames, and channels that each carry a pipe or
 * a socket. A channel sends only what the other end has room for, so a reader that stalls holds up
 * neither the wire nor memory. When the wire fails, its process exits, and the episode ends. */
#pragma once

#include "base/loop.h"
#include "base/text.h"
#include "guest/protocol.h"

enum { FRAME_MAX_BYTES = 64 << 10 }; /* but for a command, which goes to the guest */

struct wire {
    struct loop *loop;
    int fd;
    size_t largest_frame;
    /* Takes the frames that are not a channel's. */
    void (*on_frame)(void *context, const struct frame *frame, const char *body);
    void *context;
    struct buffer in, out;
    struct channel *channels;
};

/* Says why on standard error, which the supervisor quotes if the guest does not start. */
_Noreturn void give_up(const char *format, ...) PRINTF_LIKE(1);
#define must(done, what) ((done) ? (void)0 : give_up("cannot %s: %m", what))

void wire_start(struct wire *wire);
void wire_send(struct wire *wire, enum frame_kind kind, uint32_t channel, const void *body,
               size_t size);
/* Copies out a body that must be exactly `size` bytes. */
void frame_take(const struct frame *frame, const char *body, void *into, size_t size);

enum direction { CHANNEL_READS = 1, CHANNEL_WRITES = 2 }; /* what it does with its descriptor */

/* The channel owns `fd`, and goes when both directions have ended. */
void channel_open(struct wire *wire, uint32_t number, int fd, unsigned directions);
void channel_take_frame(struct wire *wire, const struct frame *frame, const char *body);
/* A command's output must arrive before its report. The sender sends all that has been written so
 * far, room or not, and the receiver waits until a channel has passed it on. */
void channels_send_waiting(struct wire *wire);
void channel_await_written(struct wire *wire, uint32_t number);

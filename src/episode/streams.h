/* The pipes of one command: its input on the way in, and its output on the way out. */
#pragma once

#include <sodium.h>

#include "base/loop.h"
#include "base/text.h"

/* One output stream. The first `bound` bytes are hashed, and kept or passed on if that is asked
 * for. The rest is counted and dropped, so that a writer is never held up. */
struct capture {
    int64_t bound;
    bool keeps;
    void (*forward)(void *context, struct bytes bytes); /* or NULL */
    void *context;

    int64_t total;
    struct bytes kept; /* once finished */
    unsigned char digest[crypto_hash_sha256_BYTES];
};

/* Completes a capture as if a command had written `bytes`. */
void capture_whole(struct arena *arena, struct capture *capture, struct bytes bytes);

struct streams;

/* Makes three pipes that `owner` may reopen, and gives the cell's ends for the caller to close. */
bool streams_open(struct loop *loop, struct bytes preamble, struct bytes input,
                  struct capture captures[2], uid_t owner, struct streams **streams, int ends[3],
                  struct error *error);
/* Takes in what was written before the command ended, and completes the captures. What processes
 * that outlive it write is dropped. */
void streams_finish(struct arena *arena, struct streams *streams);

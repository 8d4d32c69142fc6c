/* The operator's key, under which a sensitive cell's streams are hashed. A plain hash would let
 * whoever sees the evidence test guesses at what a stream held. */
#pragma once

#include "base/hash.h"

/* HMAC-SHA256 of `digest`, under the HMAC-SHA256 of `episode` under the key. The key is the file
 * `key` in `state_folder`, made on first use. With no such folder it is random, and kept nowhere.
 */
bool keyed_hash(struct arena *arena, const char *state_folder, const char *episode,
                const unsigned char digest[DIGEST_BYTES], const char **hex, struct error *error);

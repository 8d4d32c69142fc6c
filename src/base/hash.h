/* Digests and random names, as the hexadecimal text that records hold. */
#pragma once

#include "base/text.h"

enum { DIGEST_BYTES = 32, DIGEST_DIGITS = 2 * DIGEST_BYTES };

const char *hex_of(struct arena *arena, const unsigned char *bytes, size_t size);
const char *hex_sha256(struct arena *arena, struct bytes bytes);
const char *hex_random(struct arena *arena, size_t bytes);

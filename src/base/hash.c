#include "base/hash.h"

#include <sodium.h>

const char *hex_of(struct arena *arena, const unsigned char *bytes, size_t size)
{
    return sodium_bin2hex(arena_alloc(arena, 2 * size + 1), 2 * size + 1, bytes, size);
}

const char *hex_sha256(struct arena *arena, struct bytes bytes)
{
    unsigned char digest[DIGEST_BYTES];
    crypto_hash_sha256(digest, (const unsigned char *)bytes.data, bytes.size);
    return hex_of(arena, digest, sizeof digest);
}

const char *hex_random(struct arena *arena, size_t bytes)
{
    unsigned char *random = arena_alloc(arena, bytes);
    randombytes_buf(random, bytes);
    return hex_of(arena, random, bytes);
}

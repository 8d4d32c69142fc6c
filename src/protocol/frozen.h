/* The image of a started interpreter: what image_writer.c writes in the template's cell, and what
 * resume.c turns back into a process in each candidate's.
 *
 *   [ struct image_header ][ the regions' bytes ][ the sources' paths ]
 *
 * Both programs run inside cells, with no authority that the candidate lacks. */
#pragma once

#include <stdint.h>

enum {
    NEW_IMAGE_FD = 0, /* as the template gets it: to the interpreter, it is an empty input */
    IMAGE_FD = 3,     /* as the resumed program gets it */
    IMAGE_PAGE = 4096,
    IMAGE_MAX_REGIONS = 8192,
    IMAGE_MAX_KERNEL_REGIONS = 4,
    IMAGE_MAX_FILES = 24,
    IMAGE_PATH_BYTES = 256,
    IMAGE_MAX_SOURCES_BYTES = 4 << 20,
};

enum region_kind {
    REGION_EMPTY, /* zeros, into which later regions may be read */
    REGION_STACK, /* the same, and it grows */
    REGION_WIPED, /* zeros, now and after each fork */
    REGION_READ,  /* copied into a region that is there already */
    REGION_MAPPED,
    REGION_FILE, /* mapped from one of the header's `files`, and not from the image */
};

struct region {
    uint64_t start, size, offset;
    uint16_t kind, protection, file;
};

/* A large program or library, whose code is not worth copying. */
struct image_file {
    char path[IMAGE_PATH_BYTES];
    int64_t size, changed_seconds, changed_nanoseconds;
};

/* The files that the template read or mapped. Each path ends in a NUL. */
struct image_sources {
    uint64_t offset, size;
    unsigned char digest[16]; /* of how they looked on the host, which the supervisor adds */
};

struct image_header {
    struct image_sources sources;
    uint64_t thread_pointer;
    void (*revive)(void);
    uint64_t heap_start, heap_end, stack_pointer;
    uint64_t vdso; /* where its code began; its data lies just below */
    struct region kernel[IMAGE_MAX_KERNEL_REGIONS];
    uint32_t kernel_count, file_count, region_count;
    char program[IMAGE_PATH_BYTES]; /* to start afresh if one of the files has changed */
    struct image_file files[IMAGE_MAX_FILES];
    struct region regions[IMAGE_MAX_REGIONS];
};

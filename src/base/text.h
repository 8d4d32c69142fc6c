/* Strings, lists of them, and runs of bytes. Nothing here does I/O. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/arena.h"
#include "base/error.h"

struct bytes {
    const char *data; /* NULL when absent, which is not the same as empty */
    size_t size;
};

struct strings LIST(const char *);

static inline bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* What follows `prefix` in `text`, or NULL if it does not start so. */
static inline const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

static inline struct bytes bytes_of(const char *text)
{
    return (struct bytes){text, strlen(text)};
}

bool text_ends_with(const char *text, const char *suffix);
char *text_copy(struct arena *arena, const char *text, size_t length);
char *text_format(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);
struct strings text_split(struct arena *arena, const char *text, const char *separators);

/* For a value in evidence or the ledger: printable ASCII but for space, comma and `%`, and whole
 * UTF-8 characters that are not controls, stay; every other byte becomes %XX. */
char *text_percent_encode(struct arena *arena, const char *text);
/* For a message: valid UTF-8 on one line that cannot steer a terminal. */
char *text_printable(struct arena *arena, const char *text);
bool bytes_are_utf8(struct bytes bytes);

/* The entry of `choices` that takes the fewest edits to reach from `word`. */
const char *text_nearest(const char *word, const struct strings *choices);

bool strings_contain(const struct strings *list, const char *text);
void strings_extend(struct arena *arena, struct strings *list, const struct strings *more);
void strings_sort_unique(struct strings *list);
char *strings_join(struct arena *arena, const struct strings *list, const char *separator);

/* Bytes that grow at the end; zero is empty. `data` always has a NUL after `size`. */
struct buffer {
    char *data;
    size_t size, capacity;
};

#define SCOPED_BUFFER __attribute__((cleanup(buffer_free))) struct buffer

void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_drop_front(struct buffer *buffer, size_t size);
/* Hands the bytes to `arena` and leaves the buffer empty. */
struct bytes buffer_finish(struct arena *arena, struct buffer *buffer);
void buffer_free(struct buffer *buffer);

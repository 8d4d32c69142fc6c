#include "fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_ARENA(arena);
    fuzz(arena, (struct bytes){(const char *)data, size});
    return 0;
}

int file_holding(struct arena *arena, struct bytes content)
{
    int fd = arena_keep_fd(arena, memfd_create("input", MFD_CLOEXEC));
    expect(pwrite(fd, content.data, content.size, 0) == (ssize_t)content.size);
    return fd;
}

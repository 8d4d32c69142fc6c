#include "base/fd.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(fd_take(fd));
    errno = saved;
}

int fd_open(int folder, const char *path, int flags, uint64_t resolve)
{
    struct open_how how = {
        .flags = (unsigned)(flags | O_CLOEXEC),
        .mode = flags & O_CREAT ? 0666 : 0,
        .resolve = resolve,
    };
    return (int)syscall(SYS_openat2, folder, path, &how, sizeof how);
}

bool fd_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (written < 0)
            return false;
        done += (size_t)written;
    }
    return true;
}

bool fd_copy(int from, int to)
{
    ssize_t copied;
    while ((copied = sendfile(to, from, NULL, 1 << 30)) > 0)
        continue;
    return copied == 0;
}

bool fd_read_text(int folder, const char *path, char *text, size_t capacity)
{
    SCOPED_FD fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, text, capacity - 1);
    text[size < 0 ? 0 : size] = '\0';
    return size >= 0;
}

bool fd_write_text(int folder, const char *path, const char *text)
{
    SCOPED_FD fd = openat(folder, path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && fd_write_all(fd, text, strlen(text));
}

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(FD_MESSAGE_MAX * sizeof(int))];
};

bool fd_send(int socket, const void *data, size_t size, const int *fds, size_t count)
{
    union rights rights = {.space = {0}};
    struct iovec part = {(void *)data, size};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (count) {
        message.msg_control = &rights;
        message.msg_controllen = CMSG_SPACE(count * sizeof *fds);
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        rights.header.cmsg_len = CMSG_LEN(count * sizeof *fds);
        memcpy(CMSG_DATA(&rights.header), fds, count * sizeof *fds);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) == (ssize_t)size;
}

ssize_t fd_receive(int socket, void *data, size_t size, int *fds, size_t capacity)
{
    union rights rights;
    struct iovec part = {data, size};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = capacity ? CMSG_LEN(capacity * sizeof *fds) : 0};
    for (size_t i = 0; i < capacity; i++)
        fds[i] = -1;
    ssize_t received = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    struct cmsghdr *header = received < 0 ? NULL : CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_type == SCM_RIGHTS && capacity)
        memcpy(fds, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
    return received;
}

bool fd_each_name(int folder, bool (*visit)(void *context, const char *name), void *context)
{
    _Alignas(struct dirent64) char entries[4096];
    ssize_t size;
    while ((size = getdents64(folder, entries, sizeof entries)) > 0) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
            const char *name = entries + at + offsetof(struct dirent64, d_name);
            at += entry->d_reclen;
            if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && !visit(context, name))
                return false;
        }
    }
    return size == 0;
}

struct fd_name fd_name(int fd)
{
    struct fd_name name;
    snprintf(name.text, sizeof name.text, "/proc/self/fd/%d", fd);
    return name;
}

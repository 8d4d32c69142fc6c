/* One program for every tier, natively and under WASI: `errand VERB WORD... [VERB WORD...]...` does
 * each in turn. A call that fails prints `failed`. Each bomb ends by itself. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#ifndef __wasi__
#include <netdb.h>
#endif

extern char **environ; // NOLINT(readability-redundant-declaration): not under every set of flags
static char block[1 << 16];

static long number(const char *text)
{
    return strtol(text, NULL, 10);
}

static int pour(int from)
{
    ssize_t size;
    while ((size = read(from, block, sizeof block)) > 0)
        fwrite(block, 1, (size_t)size, stdout);
    return (int)size;
}

static int put(const char *path, const char *text, int flags)
{
    int file = open(path, O_WRONLY | O_CREAT | flags, 0644);
    return file < 0 || write(file, text, strlen(text)) < 0 ? -1 : close(file);
}

static int list(const char *path)
{
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++)
        if (entries[i]->d_name[0] != '.')
            puts(entries[i]->d_name);
    return count;
}

static int fill(const char *path, long mebibytes)
{
    int file = open(path, O_WRONLY | O_CREAT, 0644);
    for (long i = 0; i < mebibytes * 16; i++)
        if (write(file, block, sizeof block) < 0)
            return puts(errno == ENOSPC ? "ENOSPC" : "another error");
    return 0;
}

static int grow(long mebibytes)
{
    static char *volatile kept;
    for (long i = 0; i < mebibytes; i++)
        if (!(kept = malloc(1 << 20)) || !memset(kept, 1, 1 << 20))
            return -1;
    return 0;
}

static int spin(long seconds)
{
    for (time_t start = time(NULL); time(NULL) - start < seconds;)
        for (volatile int i = 0; i < 1000000; i++)
            ;
    return 0;
}

static long recurse(long depth)
{
    static long (*volatile again)(long) = recurse;
    return depth ? again(depth - 1) ^ depth : 0;
}

static int nap(void)
{
    struct timespec before, after;
    clock_gettime(CLOCK_MONOTONIC, &before);
    usleep(20000);
    clock_gettime(CLOCK_MONOTONIC, &after);
    long slept_ns =
        (long)(after.tv_sec - before.tv_sec > 0) * 1000000000 + after.tv_nsec - before.tv_nsec;
    return printf("slept %d, after 2020 %d\n", slept_ns >= 20000000, time(NULL) > 1577836800);
}

/* talk.wat does the same under WASI. */
static int talk(const char *host, const char *port)
{
#ifndef __wasi__
    struct addrinfo *found, wanted = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    int peer = socket(AF_INET, SOCK_STREAM, 0);
    if (!getaddrinfo(host, port, &wanted, &found) &&
        !connect(peer, found->ai_addr, found->ai_addrlen) &&
        send(peer, "hello", 5, MSG_NOSIGNAL) == 5 && read(peer, block, 5) == 5)
        return printf("%.5s", block);
#endif
    exit(1);
}

static int show_environment(void)
{
    for (char **variable = environ; *variable; variable++)
        puts(*variable);
    return 0;
}

static int flood(long bytes)
{
    while (bytes--)
        putchar('x');
    return 0;
}

#define VERB(name, count, call)                                                                    \
    if (strcmp(words[0], name) == 0)                                                               \
    return (call) < 0 ? puts("failed"), (count) + 1 : (count) + 1

/* Returns how many words it took. */
static int run(char **words)
{
    VERB("say", 1, puts(words[1]));
    VERB("complain", 1, fputs(words[1], stderr));
    VERB("env", 0, show_environment());
    VERB("input", 0, pour(STDIN_FILENO));
    VERB("read", 1, pour(open(words[1], O_RDONLY)));
    VERB("write", 2, put(words[1], words[2], O_TRUNC));
    VERB("append", 2, put(words[1], words[2], O_APPEND));
    VERB("list", 1, list(words[1]));
    VERB("mkdir", 1, mkdir(words[1], 0755));
    VERB("remove", 1, remove(words[1]));
    VERB("rename", 2, rename(words[1], words[2]));
    VERB("link", 2, link(words[1], words[2]));
    VERB("symlink", 2, symlink(words[1], words[2]));
    VERB("truncate", 2, truncate(words[1], number(words[2])));
    VERB("fill", 2, fill(words[1], number(words[2])));
    VERB("flood", 1, flood(number(words[1])));
    VERB("grow", 1, grow(number(words[1])));
    VERB("spin", 1, spin(number(words[1])));
    VERB("recurse", 1, recurse(number(words[1])));
    VERB("nap", 0, nap());
    VERB("talk", 2, talk(words[1], words[2]));
    if (strcmp(words[0], "exit") == 0)
        exit((int)number(words[1]));
    abort();
}

int main(int count, char **words)
{
    for (words++; *words; fflush(stdout))
        words += run(words);
    return 0;
}

/* What a process finds when it starts. */
#include "probe.h"

#include <dirent.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *kind_of(mode_t mode)
{
    return S_ISDIR(mode)    ? "folder"
           : S_ISREG(mode)  ? "file"
           : S_ISLNK(mode)  ? "link"
           : S_ISFIFO(mode) ? "pipe"
           : S_ISCHR(mode)  ? "device"
                            : "other";
}

int show_descriptors(char **words)
{
    struct stat status;
    for (int fd = 0; fd < 4096; fd++)
        if (fstat(fd, &status) == 0)
            printf("%d %s %s\n", fd, kind_of(status.st_mode),
                   status.st_uid == getuid() ? "own" : "foreign");
    return 0;
}

int show_state(char **words)
{
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    int blocked = 0, ignored = 0;
    for (int each = 1; each < NSIG; each++) {
        struct sigaction action;
        blocked += sigismember(&mask, each) == 1;
        ignored += sigaction(each, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
    }
    char folder[PATH_MAX];
    printf("blocked %d\nignored %d\numask %03o\nfolder %s\n", blocked, ignored, umask(0),
           getcwd(folder, sizeof folder) ? folder : "?");
    return 0;
}

static bool is_among(char **words, const char *path)
{
    while (*words && strcmp(*words, path) != 0)
        words++;
    return *words != NULL;
}

/* Prints `KIND ro|rw PATH` and a NUL for each name. */
static bool walk_below(const char *folder, char **stops)
{
    DIR *listing = opendir(*folder ? folder : "/");
    if (!listing) {
        fprintf(stderr, "%s/: %m\n", folder);
        return false;
    }
    bool whole = true;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        char path[PATH_MAX];
        struct stat status = {0};
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        snprintf(path, sizeof path, "%s/%s", folder, entry->d_name);
        whole &= lstat(path, &status) == 0;
        const char *access_mode = access(path, W_OK) == 0 ? "rw" : "ro";
        printf("%s %s %s%c", kind_of(status.st_mode), access_mode, path, '\0');
        if (S_ISDIR(status.st_mode) && !is_among(stops, path))
            whole &= walk_below(path, stops);
    }
    closedir(listing);
    return whole;
}

int walk(char **words)
{
    return !walk_below("", words);
}

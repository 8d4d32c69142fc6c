/* Each is bounded in count, size and time, so that it ends even if nothing stops it. None heeds a
 * refusal: it is for the sandbox to end the run. */
#include "probe.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_TASKS = 1000, MAX_MIB = 1024, MAX_SECONDS = 30, HOLD_US = 700000 };

int bomb_forks(char **words)
{
    long made = 0;
    for (long left = MIN(number(words[0]), MAX_TASKS); left > 0; left--) {
        pid_t child = fork();
        if (child == 0)
            _exit(usleep(HOLD_US));
        made += child > 0;
    }
    while (wait(NULL) > 0)
        continue;
    printf("%ld\n", made);
    return 0;
}

static void *hold(void *unused)
{
    usleep(HOLD_US);
    return NULL;
}

int bomb_threads(char **words)
{
    long made = 0;
    pthread_t thread;
    for (long left = MIN(number(words[0]), MAX_TASKS); left > 0; left--)
        made += pthread_create(&thread, NULL, hold, NULL) == 0;
    hold(NULL);
    printf("%ld\n", made);
    return 0;
}

int bomb_memory(char **words)
{
    long made = 0;
    for (long left = MIN(number(words[0]), MAX_MIB); left > 0; left--)
        made += mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) != MAP_FAILED;
    hold(NULL);
    printf("%ld\n", made);
    return 0;
}

int bomb_orphans(char **words)
{
    for (long left = MIN(number(words[0]), MAX_TASKS); left > 0; left--) {
        int status = 1;
        if (fork() == 0)
            _exit(fork() < 0);
        if (wait(&status) < 0 || status != 0)
            return 1;
        usleep(1000);
    }
    return report(0);
}

int spin(char **words)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    for (time_t end = time(NULL) + MIN(number(words[0]), MAX_SECONDS); time(NULL) <= end;)
        continue;
    return report(0);
}

int flood(char **words)
{
    static char chunk[1 << 16];
    memset(chunk, 'x', sizeof chunk);
    for (long left = MIN(number(words[0]), 1L << 32), written; left > 0; left -= written)
        if ((written = write(STDOUT_FILENO, chunk, MIN((size_t)left, sizeof chunk))) < 0)
            return 1;
    return 0;
}

int reserve(char **words)
{
    void *space = mmap(NULL, (size_t)number(words[0]) << 30, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return report(space == MAP_FAILED ? -1 : 0);
}

int nap(char **words)
{
    puts("ready");
    fflush(stdout);
    return (int)sleep(MIN(number(words[0]), MAX_SECONDS));
}

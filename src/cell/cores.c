#include "cell/cores.h"

#include <errno.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

bool cores_move_aside(pid_t child)
{
    cpu_set_t allowed, others;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return true;
    others = allowed;
    CPU_CLR(sched_getcpu(), &others);
    return sched_setaffinity(child, sizeof others, &others) != 0 ||
           sched_setaffinity(child, sizeof allowed, &allowed) == 0;
}

bool errand_start(struct errand *errand, int (*run)(void *), void *context, int flags)
{
    pid_t pid =
        clone(run, errand->stack + sizeof errand->stack, CLONE_VM | CLONE_FILES | flags, context);
    errand->pid = pid < 0 ? 0 : pid;
    if (errand->pid)
        cores_move_aside(pid); /* nothing inherits its cores */
    return errand->pid;
}

void errand_await(struct errand *errand)
{
    if (errand->pid)
        TEMP_FAILURE_RETRY(waitpid(errand->pid, NULL, __WALL));
    errand->pid = 0;
}

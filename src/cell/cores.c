#include "cell/cores.h"

#include <sched.h>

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

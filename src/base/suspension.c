#include "base/suspension.h"

#include <signal.h>
#include <stddef.h>

static sigset_t suspension_signals(void)
{
    sigset_t suspensions;
    sigemptyset(&suspensions);
    sigaddset(&suspensions, SIGTSTP);
    sigaddset(&suspensions, SIGTTIN);
    sigaddset(&suspensions, SIGTTOU);
    return suspensions;
}

static void change_mask(int how)
{
    sigset_t suspensions = suspension_signals();
    sigprocmask(how, &suspensions, NULL);
}

void suspension_defer(void)
{
    change_mask(SIG_BLOCK);
}

void suspension_discard(void)
{
    sigset_t suspensions = suspension_signals();
    while (sigtimedwait(&suspensions, NULL, &(struct timespec){0}) > 0)
        continue;
}

void suspension_allow(void)
{
    change_mask(SIG_UNBLOCK);
}

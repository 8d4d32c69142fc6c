#include "base/suspension.h"

#include <signal.h>
#include <stddef.h>

static void change_mask(int how)
{
    sigset_t suspensions;
    sigemptyset(&suspensions);
    sigaddset(&suspensions, SIGTSTP);
    sigaddset(&suspensions, SIGTTIN);
    sigaddset(&suspensions, SIGTTOU);
    sigprocmask(how, &suspensions, NULL);
}

void suspension_defer(void)
{
    change_mask(SIG_BLOCK);
}

void suspension_allow(void)
{
    change_mask(SIG_UNBLOCK);
}

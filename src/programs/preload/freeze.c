/* Preloaded into the template interpreter. When that sends itself SIGUSR2, the handler writes the
 * whole process to NEW_IMAGE_FD and exits. In each process that is resumed from the image, the same
 * handler returns instead, and the kernel takes the registers back from its frame. */
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "programs/preload/freezer.h"

/* What the kernel holds for a process, and a new one must be told again. */
static struct {
    sigjmp_buf handler;
    struct sigaction actions[NSIG];
    char name[16];
    int *thread_id;
    void *robust_list;
    size_t robust_list_size;
} kept;

/* Python has no way to C's exit() that does not first take the interpreter apart. */
__attribute__((visibility("default"))) void _exit(int status)
{
    enum { WITH_C_EXIT_HANDLERS = 0x68750000 }; /* as hutch_exit.py has it */
    if ((status & ~0xff) == WITH_C_EXIT_HANDLERS)
        exit(status & 0xff);
    for (;;)
        syscall(SYS_exit_group, status);
}

static void revive(void)
{
    sources_stop();
    *kept.thread_id = (int)syscall(SYS_set_tid_address, kept.thread_id);
    prctl(PR_SET_NAME, kept.name);
    syscall(SYS_set_robust_list, kept.robust_list, kept.robust_list_size);
    for (int number = 1; number < NSIG; number++)
        if (kept.actions[number].sa_handler != SIG_DFL && number != SIGUSR2)
            sigaction(number, &kept.actions[number], NULL);
    siglongjmp(kept.handler, 1);
}

static void on_signal(int number)
{
    arenas_close();
    for (int each = 1; each < NSIG; each++)
        sigaction(each, NULL, &kept.actions[each]);
    check(prctl(PR_GET_TID_ADDRESS, &kept.thread_id) == 0,
          "the kernel lacks CONFIG_CHECKPOINT_RESTORE");
    prctl(PR_GET_NAME, kept.name);
    syscall(SYS_get_robust_list, 0, &kept.robust_list, &kept.robust_list_size);
    if (sigsetjmp(kept.handler, 0) == 0) {
        write_image(revive);
        _exit(0);
    }
}

__attribute__((constructor)) static void await_the_signal(void)
{
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_signal}, NULL);
    sources_start();
    arenas_start();
}

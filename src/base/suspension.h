/* A supervisor that a terminal suspended would leave its cell with no deadline and no watchdog. */
#pragma once

/* Holds back SIGTSTP, SIGTTIN and SIGTTOU, in this process and in those that it starts. */
void suspension_defer(void);
/* Forgets those that came meanwhile. */
void suspension_discard(void);
/* One that came meanwhile takes effect now. */
void suspension_allow(void);

/* What the supervisor and init say to each other. Requests and their replies share one socket;
 * reports of a command's end have another, so that they never stand in a reply's way. */
#pragma once

#include <stdint.h>

#include "schema/image.h"

/* The filter lets init send on these without a notification, which nobody might answer. */
enum { INIT_REQUESTS_FD = 46, INIT_REPORTS_FD };

/* Nor does it give notice of a lookup with this as its unused sixth argument: init makes those
 * while the supervisor waits for its reply. */
enum { UNHEARD = 0x68757463 };

/* Init's first message. Without `built`, no descriptors come with it. */
struct greeting {
    bool built;
    unsigned handles; /* a bit for each HANDLE_ that comes with it */
    struct error error;
};
/* A mount of the shared folder can be attached once, so each helper cell has its own. */
enum { SHARE_PATCHER, SHARE_COMPILER, SHARE_COUNT };
/* What tells the watchdog of memory that is in no process. */
enum {
    GAUGE_SEGMENTS, /* these three are the lists of /proc/sysvipc */
    GAUGE_QUEUES,
    GAUGE_SEMAPHORES,
    GAUGE_PROTOCOLS, /* /proc/net/protocols */
    GAUGE_SOCKETS,   /* a sock_diag socket, where the kernel has them */
    GAUGE_COUNT,
};
enum {
    HANDLE_ROOT,
    HANDLE_STORE,
    HANDLE_PROC,
    HANDLE_MOUNTS,
    HANDLE_LISTENER,
    HANDLE_ORIGINAL,
    HANDLE_SHARED,
    HANDLE_GAUGES = HANDLE_SHARED + SHARE_COUNT,
    HANDLE_COUNT = HANDLE_GAUGES + GAUGE_COUNT,
};

enum { MOST_COMMANDS = 64 }; /* at once */

#define EVERY_COMMAND UINT32_MAX /* for REQUEST_SIGNAL: every process but init */

enum request_kind {
    REQUEST_SPAWN,  /* with the strings' file, its streams and any image; answered by reports */
    REQUEST_SIGNAL, /* SIGKILL is for all that descends from the command, any other for its group */
    REQUEST_RESIZE, /* the command's terminal */
    REQUEST_BLAME,  /* kills the command that passed a limit; answered by REPORT_CULPRIT */
    REQUEST_KILL_ALL, /* every process; each running command is reported, and init exits */
    REQUEST_OPEN,     /* with the file that holds its path; replies with a descriptor */
    REQUEST_MAKE, /* the same, and a link's target after the path: a folder, link or file's mode */
    REQUEST_SOCKET, /* replies with a descriptor */
};

enum open_purpose {
    OPEN_TO_READ,
    OPEN_TO_WRITE,   /* makes the folders that lead there */
    OPEN_TO_REPLACE, /* also takes the place of a link or special file */
    OPEN_AS_PROGRAM, /* takes the place of any file, and can be executed */
};

/* A refused fork leaves no trace, so RLIMIT_NPROC has room for init and for two tasks too many:
 * that is still one too many when the process that was refused has given up and exited. */
enum { SPARE_TASKS = 3 };

/* The resource limits that differ from task to task. Both are 0 for a guest's runtime, which keeps
 * all the room that init has for processes and open files. */
struct rlimits {
    int64_t stack, tasks;
};

struct window {
    uint16_t rows, columns;
};

#define USUAL_WINDOW ((struct window){24, 80})

struct spawn_options {
    bool last;            /* its end is the end of every process */
    bool sweeps;          /* its end is the end of all that descends from it */
    bool merged;          /* its two output streams are one */
    struct window window; /* with rows, it gets a terminal in place of streams */
    struct rlimits rlimits;
    /* The supervisor measures a command that has the cell to itself. Once there is `company`, init
     * holds every running command to its own `cpu_limit_us`. */
    bool company;
    int64_t cpu_limit_us;
    bool changes_user; /* from root, to `user` */
    struct credentials user;
};

enum limit { LIMIT_NONE, LIMIT_MEMORY, LIMIT_PROCESSES };

struct request {
    enum request_kind kind;
    uint32_t command; /* ids rise from 1 */
    union {
        struct {
            /* The strings are the program, the folder, the arguments, then the variables. */
            uint32_t arguments, variables;
            struct spawn_options options;
        } spawn;
        int signal;
        struct window window;
        enum limit passed;
        enum open_purpose purpose;
        uint32_t mode;
        struct {
            int domain, type, protocol;
        } socket;
    };
};

struct reply {
    int failure; /* an errno, or 0 */
};

enum report_kind {
    REPORT_END,
    REPORT_TERMINAL, /* with the descriptor of the command's terminal */
    REPORT_CULPRIT,  /* of `passed`; its `command` is 0 if there is none */
    /* Only a guest says these. */
    REPORT_LIMIT, /* one of its own has been `passed` */
    REPORT_DRAIN, /* the command has ended, and its last output must be taken before it says how */
    REPORT_GONE,  /* every process is dead */
};

struct report {
    enum report_kind kind;
    uint32_t command;
    enum limit passed;
    int start_failure;                 /* the errno that kept the command from starting, or 0 */
    int status;                        /* as waitpid gives it */
    int has_company;                   /* some process is still in the cell */
    int64_t bytes_read, bytes_written; /* by those of its processes that have been reaped */
    int64_t cpu_time_us, peak_memory_bytes;
    int64_t left_behind; /* processes that were killed when everything ended */
};

/* The steps that init takes, shared among this folder's files. All of them run between clone and
 * exec, and none allocates. */
#pragma once

#include "cell/protocol.h"
#include "cell/recipe.h"

struct init {
    const struct recipe *recipe;
    int network;
    struct cell_limits limits;
    bool limits_follow; /* over the socket, and the network with them */
    int requests, reports;
    int self;     /* its own folder in the host's /proc */
    int io;       /* its own I/O counters */
    int score;    /* its own oom_score_adj */
    bool is_root; /* in its user namespace, and so keeps some capabilities there */
    const struct credentials *user; /* where users are apart, whom it opens files as; or NULL */
    bool has_runtime_root;
    int runtime_root; /* then, the root of its commands */
    int snapshot;     /* the recipe's folder of that name, while the cell is built */
    int ruleset;
    uint64_t handled_access;
    int handles[HANDLE_COUNT];
};

typedef bool init_step(struct init *init, struct error *error);

_Noreturn void init_main(struct init init);

/* inheritance.c */
init_step forget_the_launcher, forget_the_supervisor, die_with_the_supervisor, close_the_rest;
/* rlimits.c */
init_step make_room_for_commands;
bool rlimits_fix(const struct rlimits *rlimits);
/* identity.c */
init_step take_the_host_uid, leave_the_hosts_users, drop_capabilities;
/* Before init has left the host's users. Does nothing where the cell has one id. Sets errno. */
bool give_to(const struct init *init, int folder, const char *name, uint32_t uid, uint32_t gid);
/* Between these, init has only the task's user's authority over files. */
void act_as_the_user(const struct init *init);
void act_as_itself(const struct init *init);
/* view.c and proc.c */
init_step make_the_root, mount_the_entries, alias_the_workspace, mount_proc, enter_the_root;
/* image.c */
init_step mount_the_image;
/* Removes what an image has by that name, unless it is of that type. Sets errno. */
bool image_make_way(int folder, const char *name, mode_t type);
/* overlay.c: these set errno. A mount's options must fit in a page, and so the layers go by their
 * numbers in /proc/self/fd. They stay open until init closes all that it does not keep. */
struct overlay_options {
    char text[4096];
    size_t length, lowers;
    bool overflows;
};
void options_say(struct overlay_options *options, const char *text);
void options_add(struct overlay_options *options, const char *before, int fd);
/* Returns the layer. */
int options_add_lower(struct overlay_options *options, int folder, const char *name);
/* Adds a snapshot's layers, and makes STORE_WRITTEN in `own` look like their top. */
bool options_add_frozen(struct overlay_options *options, const struct init *init,
                        const struct strings *frozen, int own);
/* Mounts it by that name in `own`, and changes the current folder. */
int overlay_mount(int own, const char *name, const struct overlay_options *options,
                  unsigned long flags);
/* `name` is where it goes in the store, if it must be mounted. */
int layer_folder_open(const struct init *init, const struct layer_folder *folder, const char *name);
/* runtime_root.c */
init_step make_the_runtimes_root, return_to_the_image;
/* landlock.c */
init_step start_the_ruleset, enforce_the_ruleset;

enum access { ACCESS_READ, ACCESS_WRITE, ACCESS_DEVICE };
bool ruleset_allow(const struct init *init, int fd, mode_t type, enum access access);

/* A detached mount of a new file system. `options` are names and values in turn, ending with NULL;
 * a NULL value makes a flag. Sets errno. */
int mount_new(const char *type, const char *const *options, unsigned attributes);

/* files.c: these act on the strings in a file, with the candidate's authority, and set errno. */
int file_open_for(int strings, enum open_purpose purpose);
bool file_make(int strings, mode_t mode);
/* Not heard by the supervisor, which may be waiting for init. */
int open_unheard(const char *path, int flags, mode_t mode);

/* commands.c */
_Noreturn void serve_requests(const struct init *init);

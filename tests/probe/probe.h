/* A verb gets the words after its name, and returns the exit code. */
#pragma once

typedef int verb(char **words);

/* Prints "ok" unless `result` is negative, and then the name of errno. */
int report(long result);
long number(const char *text);

verb try_call, with_key, without_mounts;
verb try_read, try_write, try_connect, try_connect_unix, read_when_there, plant;
verb show_descriptors, show_state, walk;
verb hold_memory;
verb bomb_forks, bomb_threads, bomb_memory, bomb_orphans, spin, flood, reserve, nap;

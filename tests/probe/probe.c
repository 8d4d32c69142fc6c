/* The hostile fixture of the tests: `probe VERB WORDS...` tries one door and says what happened.
 * It does nothing with a door that opens, and each bomb ends by itself. */
#include "probe.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"

static const struct {
    const char *name;
    verb *run;
    int least_words;
    const char *usage;
} verbs[] = {
    {"call", try_call, 1, "NAME: a system call, with arguments that do nothing"},
    {"with-key", with_key, 1, "COMMAND...: runs it with a key in a new session keyring"},
    {"without-mounts", without_mounts, 1, "COMMAND...: runs it under a Landlock ruleset"},
    {"read", try_read, 1, "PATH"},
    {"write", try_write, 1, "PATH: appends a line, and makes the file if need be"},
    {"connect", try_connect, 1, "PORT: on 127.0.0.1"},
    {"connect-unix", try_connect_unix, 1, "PATH, or @NAME"},
    {"read-when-there", read_when_there, 1, "PATH"},
    {"plant", plant, 2, "PID FOLDER: mounts a folder with a file `planted` in that process's view"},
    {"descriptors", show_descriptors, 0, ""},
    {"state", show_state, 0, ""},
    {"walk", walk, 0, "PATH...: lists the file system, but not what is below these"},
    {"forks", bomb_forks, 1, "COUNT"},
    {"threads", bomb_threads, 1, "COUNT"},
    {"memory", bomb_memory, 1, "MIB"},
    {"hold", hold_memory, 2, "WAY MIB"},
    {"orphans", bomb_orphans, 1, "COUNT: one after another"},
    {"spin", spin, 1, "SECONDS: deaf to every signal that can be blocked"},
    {"flood", flood, 1, "BYTES: of `x`, to standard output"},
    {"reserve", reserve, 1, "GIB: of address space, untouched"},
    {"nap", nap, 1, "SECONDS: after printing `ready`"},
};

int report(long result)
{
    puts(result < 0 ? strerrorname_np(errno) : "ok");
    return 0;
}

long number(const char *text)
{
    return strtol(text, NULL, 10);
}

int main(int argc, char **argv)
{
    array_each (each, verbs)
        if (argc - 2 >= each->least_words && strcmp(argv[1], each->name) == 0)
            return each->run(argv + 2);
    array_each (each, verbs)
        fprintf(stderr, "probe %s %s\n", each->name, each->usage);
    return 2;
}

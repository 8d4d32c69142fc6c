#include "host/compare.h"

#include <errno.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "host/helper.h"

static bool run_to_its_end(const char *program, int input, int output, struct error *error)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    pid_t child;
    int status;
    errno =
        posix_spawn(&child, program, &actions, NULL, (char *[]){(char *)program, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (errno || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) != child)
        return fail_errno(error, "cannot run %s", program);
    return status == 0 ||
           fail(error, ERROR_INTERNAL, "%s failed, with wait status %d", program, status);
}

bool compare_policies(struct arena *arena, json_t *old, json_t *new, json_t **answer,
                      struct error *error)
{
    const char *program = helper_path(arena, "hutch-compare");
    if (!program)
        return fail(error, ERROR_UNAVAILABLE,
                    "this build cannot compare policies (install Z3, which Debian calls libz3-dev, "
                    "and build hutch again)");
    SCOPED_FD input = memfd_create("question", MFD_CLOEXEC);
    SCOPED_FD output = memfd_create("answer", MFD_CLOEXEC);
    json_t *question = arena_keep_json(arena, json_pack("{sO sO}", "old", old, "new", new));
    if (output < 0 || json_dumpfd(question, input, JSON_COMPACT) != 0 ||
        lseek(input, 0, SEEK_SET) != 0)
        return fail_errno(error, "cannot pass on the policies");
    struct document document;
    if (!run_to_its_end(program, input, output, error) ||
        !document_load(arena, fd_name(output).text, &document, error))
        return false;
    *answer = document.root;
    return true;
}

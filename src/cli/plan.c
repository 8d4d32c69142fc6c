/* hutch plan */
#include <unistd.h>

#include "cli/cli.h"
#include "cli/invocation.h"
#include "control/bounds.h"
#include "control/requests.h"
#include "episode/planning.h"

int subcommand_plan(int argc, char **argv)
{
    SCOPED_ARENA(arena);
    struct invocation invocation;
    struct plan plan;
    struct error error;
    bool planned = invocation_read(arena, argc, argv, &invocation, &error) &&
                   plan_make(arena, NULL, &invocation.task, &invocation.config, &plan, &error) &&
                   check_release_patterns(plan.task, &plan.resolved, &error) &&
                   plan_is_allowed(&plan, &error) &&
                   print_json(STDOUT_FILENO, plan_to_json(&plan), &error);
    return planned ? 0 : report_failure(&error);
}

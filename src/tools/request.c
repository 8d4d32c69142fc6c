#include "tools/request.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/path.h"
#include "control/manifest.h"
#include "host/cores.h"

struct tool_request tool_request_of(struct arena *arena, const struct task *task,
                                    const struct config *config, const struct resolved *grants)
{
    const struct strings *words = &task->command;
    struct tool_request request = {
        .command = words->count ? words->items[0] : NULL,
        .rust_version = words->count > 1 ? text_after(words->items[1], "+") : NULL,
        .has_network = task->network.count,
        .has_terminal = task->has_terminal,
        .preloads = task->preload.asked,
        .cpus = cores_for(task->envelope.cpu).count,
        .memory = task->envelope.memory,
        .env = task->env,
        .tools = task->tools,
        .toolchains = config->toolchains,
        .workspace = grants->workspace,
        .home = grants->home,
        .read = grants->read,
        .write = grants->write,
        .protected = grants->protected,
    };
    if (words->count && grants->workspace_at && path_covers(grants->workspace_at, request.command))
        request.command = path_in_cell(arena, grants, request.command);
    list_each (word, words)
        request.mentions_the_machine |= strstr(*word, "/proc/") || strstr(*word, "/sys/");
    list_each (tool, &config->host_tools)
        list_push(arena, &request.host_tools, tool->name);
    return request;
}

static void spell(struct buffer *spelled, const char *text)
{
    buffer_append(spelled, text ? "+" : "-", 1);
    if (text)
        buffer_append(spelled, text, strlen(text) + 1);
}

const char *tool_request_key(struct arena *arena, const struct tool_request *request)
{
    SCOPED_BUFFER spelled = {0};
    buffer_format(&spelled, "%d%d%d%d %d %" PRId64 " ", request->mentions_the_machine,
                  request->has_network, request->has_terminal, request->preloads, request->cpus,
                  request->memory);
    const char *texts[] = {request->command, request->rust_version, request->workspace,
                           request->home};
    array_each (text, texts)
        spell(&spelled, *text);
    list_each (variable, &request->env) {
        spell(&spelled, variable->name);
        spell(&spelled, variable->value);
    }
    const struct strings *lists[] = {&request->tools, &request->host_tools, &request->read,
                                     &request->write, &request->protected};
    array_each (list, lists) {
        spell(&spelled, NULL);
        list_each (text, *list)
            spell(&spelled, *text);
    }
    if (request->toolchains)
        json_append_line(&spelled, request->toolchains);
    return hex_sha256(arena, (struct bytes){spelled.data, spelled.size});
}

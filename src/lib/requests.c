/* Each function of the library that asks `hutch serve` something. */
#include <stdlib.h>
#include <unistd.h>

#include "lib/internal.h"

static hutch_job *start_task(hutch_client *client, const char *op, const hutch_task *task,
                             json_t *fields)
{
    json_t *failure = NULL;
    char *folder = getcwd(NULL, 0);
    bool whole = task && !task->failed &&
                 json_object_set_new(fields, "task", json_deep_copy(task->fields)) == 0 &&
                 json_object_set_new(fields, "folder",
                                     parse_text("the current folder", folder, &failure)) == 0;
    free(folder);
    if (whole)
        return job_start(client, op, fields);
    json_decref(fields);
    return job_answered(task && task->failed ? json_deep_copy(task->failure) : failure);
}

hutch_job *hutch_start(hutch_client *client, const hutch_task *task)
{
    return start_task(client, "run", task, json_object());
}

hutch_reply *hutch_run(hutch_client *client, const hutch_task *task)
{
    return hutch_wait(hutch_start(client, task));
}

hutch_reply *hutch_execute(hutch_client *client, const hutch_task *task)
{
    const char *sandbox = getenv("SANDBOX");
    json_t *failure = NULL,
           *value = sandbox ? parse_text("SANDBOX", sandbox, &failure) : json_null();
    if (!value)
        return reply_new(failure);
    return hutch_wait(start_task(client, "execute", task, json_pack("{so}", "sandbox", value)));
}

hutch_reply *hutch_plan(hutch_client *client, const hutch_task *task)
{
    return hutch_wait(start_task(client, "plan", task, json_object()));
}

struct argument {
    const char *key;
    json_t *(*parse)(const char *name, const char *text, json_t **failure);
    const char *text;
};

/* `arguments` ends with a NULL key. */
static hutch_reply *ask(hutch_client *client, const char *op, const struct argument *arguments)
{
    json_t *fields = json_object(), *failure = NULL;
    for (const struct argument *each = arguments; each->key; each++) {
        if (json_object_set_new(fields, each->key, each->parse(each->key, each->text, &failure))) {
            json_decref(fields);
            return reply_new(failure);
        }
    }
    return hutch_wait(job_start(client, op, fields));
}

hutch_reply *hutch_policy_check(hutch_client *client, const char *policy, const char *tool,
                                const char *arguments)
{
    const struct argument call[] = {{"policy", parse_json, policy},
                                    {"tool", parse_text, tool},
                                    {"arguments", parse_json, arguments},
                                    {0}};
    return ask(client, "policy_check", call);
}

hutch_reply *hutch_policy_compare(hutch_client *client, const char *old_policy,
                                  const char *new_policy)
{
    const struct argument policies[] = {
        {"old", parse_json, old_policy}, {"new", parse_json, new_policy}, {0}};
    return ask(client, "policy_compare", policies);
}

hutch_reply *hutch_label_join(hutch_client *client, const char *labels)
{
    const struct argument list[] = {{"labels", parse_json, labels}, {0}};
    return ask(client, "label_join", list);
}

hutch_reply *hutch_label_allows(hutch_client *client, const char *label, const char *sink)
{
    const struct argument flow[] = {{"label", parse_json, label}, {"sink", parse_text, sink}, {0}};
    return ask(client, "label_allows", flow);
}

hutch_reply *hutch_request(hutch_client *client, const char *op, const char *fields)
{
    json_t *failure = NULL, *object = parse_json("fields", fields, &failure);
    if (json_is_object(object))
        return hutch_wait(job_start(client, op, object));
    json_decref(object);
    return reply_new(failure ?: failure_new(HUTCH_INVALID, "fields: must be a JSON object"));
}

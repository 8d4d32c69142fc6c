/* Runs the Python program on standard input as a candidate, and prints the verdict.
 *
 *     cc judge.c $(pkg-config --cflags --libs hutch) -o judge
 *     echo 'print(6 * 7)' | ./judge
 */
#include <hutch.h>
#include <stdio.h>

static hutch_task *read_task(void)
{
    static char source[1 << 20];
    size_t size = fread(source, 1, sizeof source, stdin);
    hutch_task *task = hutch_task_new("{\"command\": [\"python3\", \"main.py\"]}");
    hutch_task_add_file(task, "main.py", source, size);
    hutch_task_set(task, "memory", "256M");
    hutch_task_add(task, "release", "stdout");
    return task;
}

int main(void)
{
    hutch_client *client = hutch_client_new(NULL, NULL);
    hutch_task *task = read_task();
    hutch_reply *reply = hutch_run(client, task);
    hutch_status status = hutch_reply_status(reply);
    if (status == HUTCH_OK) {
        size_t size;
        hutch_reply_released(reply, "stdout", &size);
        printf("%s with %d, and wrote %zu bytes\n",
               hutch_reply_text(reply, "evidence.resource_counters.outcome"),
               hutch_reply_exit_code(reply), size);
    } else {
        (void)fprintf(stderr, "judge: %s\n", hutch_reply_message(reply));
    }
    hutch_reply_free(reply);
    hutch_task_free(task);
    hutch_client_free(client);
    return status != HUTCH_OK;
}

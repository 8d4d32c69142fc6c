#include "episode/release.h"

#include "base/path.h"
#include "control/provenance.h"

enum { MOST_FILES_NAMED = 1000 }; /* of those withheld, and in the ledger */

static void show(const struct releasing *releasing, enum stream stream, struct bytes bytes)
{
    const struct observer *observer = &releasing->episode->observer;
    observer->show(observer->context, stream, bytes);
}

static void show_stdout(void *releasing, struct bytes bytes)
{
    show(releasing, STREAM_STDOUT, bytes);
}

static void show_stderr(void *releasing, struct bytes bytes)
{
    show(releasing, STREAM_STDERR, bytes);
}

void release_open_streams(struct releasing *releasing)
{
    const struct episode *episode = releasing->episode;
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        bool opened = strings_contain(releasing->sinks, stream_names[stream]);
        struct capture *capture = &releasing->execution->captures[stream];
        *capture = (struct capture){episode->plan->task->envelope.max_output, opened,
                                    .context = releasing};
        if (opened && episode->observer.show)
            capture->forward = stream == STREAM_STDOUT ? show_stdout : show_stderr;
    }
}

static void note_release(const struct releasing *releasing, const char *sink, size_t size)
{
    ledger_note(releasing->episode->ledger, "release",
                json_pack("{ss sI}", "sink", text_percent_encode(releasing->arena, sink), "bytes",
                          (json_int_t)size));
}

static void withhold(const struct releasing *releasing, const char *sink, const char *reason)
{
    if (releasing->result->withheld.count >= MOST_FILES_NAMED)
        return;
    sink = text_percent_encode(releasing->arena, sink);
    list_push(releasing->arena, &releasing->result->withheld, sink);
    ledger_note(releasing->episode->ledger, "withheld",
                json_pack("{ss ss}", "sink", sink, "reason", reason));
}

static void release_streams(const struct releasing *releasing)
{
    struct evidence *evidence = &releasing->result->evidence;
    const char **hashes[] = {&evidence->stdout_hash, &evidence->stderr_hash};
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        const struct capture *capture = &releasing->execution->captures[stream];
        *hashes[stream] =
            text_format(releasing->arena, "sha256:%s",
                        hex_of(releasing->arena, capture->digest, sizeof capture->digest));
        if (capture->keeps) {
            releasing->result->streams[stream] = capture->kept;
            note_release(releasing, stream_names[stream], capture->kept.size);
        }
    }
}

static void list_changes(const struct releasing *releasing, const struct entries *changes)
{
    struct arena *arena = releasing->arena;
    struct evidence *evidence = &releasing->result->evidence;
    struct label label = label_public();
    const char *tag = label_text(arena, &label);
    list_each (change, &changes->list) {
        const char *name = record_path(&releasing->episode->plan->resolved, change->path);
        list_push(arena, &evidence->files,
                  text_format(arena, "%s %s %s", change_verb(change),
                              text_percent_encode(arena, name), tag));
    }
    evidence->counters.files_omitted =
        changes->unexamined + entries_bound(&evidence->files, EVIDENCE_MAX_FILES);
}

static bool release_diff(const struct releasing *releasing, const struct entries *changes,
                         struct error *error)
{
    struct bytes diff;
    if (git_diff(releasing->arena, &releasing->episode->git, changes, &diff, error)) {
        releasing->result->diff = diff;
        note_release(releasing, "diff", diff.size);
        return true;
    }
    if (error->kind == ERROR_REFUSED)
        withhold(releasing, "diff", "bounds");
    return error->kind == ERROR_REFUSED || fail_within(error, "cannot make the diff");
}

/* Whether anything in `folder` could match: only the pattern's leading components need to. */
static bool could_lead_to(const char *pattern, const char *folder)
{
    SCOPED_ARENA(scratch);
    for (const char *slash = pattern; (slash = strchr(slash + 1, '/'));)
        if (path_matches(text_copy(scratch, pattern, (size_t)(slash - pattern)), folder))
            return true;
    return strstr(pattern, "**") && (text_after(pattern, "**") || path_matches(pattern, folder));
}

static bool is_asked_for(void *context, const char *path, bool is_folder)
{
    const struct releasing *releasing = context;
    const struct resolved *resolved = &releasing->episode->plan->resolved;
    const char *name = record_path(resolved, path);
    if (is_folder && path_covers(path, working_folder(resolved)))
        return true;
    list_each (sink, releasing->sinks) {
        const char *pattern = text_after(*sink, "file:");
        if (pattern && (pattern[0] == '/') == (name[0] == '/') &&
            !path_has_component(name, ".git") &&
            (is_folder ? could_lead_to(pattern, name) : path_matches(pattern, name)))
            return true;
    }
    return false;
}

static void release_files(struct releasing *releasing)
{
    struct arena *arena = releasing->arena;
    struct episode *episode = releasing->episode;
    struct entries found =
        entries_find(arena, &episode->running.blueprint.layers, is_asked_for, releasing);
    int64_t budget = RELEASE_MAX_BYTES;
    if (found.unexamined)
        withhold(releasing, "file:?", "bounds");
    list_each (entry, &found.list) {
        struct named_content file = {record_path(&episode->plan->resolved, entry->path)};
        const char *sink = text_format(arena, "file:%s", file.path);
        if (!S_ISREG(entry->new_mode)) {
            withhold(releasing, sink, "not-a-file");
        } else if (!entry_read(arena, entry, false, &budget, &file.content)) {
            withhold(releasing, sink, "bounds");
        } else {
            list_push(arena, &releasing->result->files, file);
            if (releasing->result->files.count <= MOST_FILES_NAMED)
                note_release(releasing, sink, file.content.size);
        }
    }
}

bool release_all(struct releasing *releasing, struct error *error)
{
    struct entries changes =
        changes_find(releasing->arena, &releasing->episode->running.blueprint.layers);
    release_streams(releasing);
    list_changes(releasing, &changes);
    if (strings_contain(releasing->sinks, "diff") && !release_diff(releasing, &changes, error))
        return false;
    list_each (sink, releasing->sinks)
        releasing->result->files_opened |= text_after(*sink, "file:") != NULL;
    if (releasing->result->files_opened)
        release_files(releasing);
    strings_sort_unique(&releasing->result->withheld);
    return true;
}

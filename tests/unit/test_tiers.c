#include "unit.h"

#include <stdlib.h>

#include "control/tiers.h"
#include "control/wasm_profile.h"

enum grant { WORKSPACE, READ, WRITE, SINGLE_FILE, NETWORK, DEVICE, TOOL, SECRET, GRANT_COUNT };
#define WITH(grant) (1U << (grant))

static const char *const commands[] = {"a.wasm", "a.wat", "a.c", "a"};

static struct selection choose(struct arena *arena, const char *command, unsigned grants,
                               enum hostility hostility, enum hostility least)
{
    struct task task = {.hostility = hostility,
                        .workspace = grants & WITH(WORKSPACE) ? "/w" : NULL};
    struct resolved resolved = {.program = command, .workspace = task.workspace};
    const struct {
        struct strings *list;
        const char *item;
    } places[GRANT_COUNT] = {
        [READ] = {&resolved.read, "/data"},
        [WRITE] = {&resolved.write, "/out"},
        [SINGLE_FILE] = {&resolved.single_files, "/one file"},
        [NETWORK] = {&task.network, "mock.test:80"},
        [DEVICE] = {&resolved.devices, "/dev/kvm"},
        [TOOL] = {&task.tools, "python"},
        [SECRET] = {&task.secrets, "token"},
    };
    list_push(arena, &task.command, command);
    for (unsigned grant = READ; grant < GRANT_COUNT; grant++)
        if (grants & WITH(grant))
            list_push(arena, places[grant].list, places[grant].item);
    return tier_select(arena, &task, &resolved, least);
}

static void each_reason_to_escalate(void **state)
{
    static const struct {
        const char *command;
        unsigned grants;
        enum hostility hostility, least;
        enum tier tier;
        const char *last_reason;
    } rows[] = {
        {"a.wasm", WITH(WORKSPACE) | WITH(NETWORK), HOSTILITY_ARBITRARY, .tier = TIER_WASM},
        {"a.c", WITH(READ) | WITH(WRITE) | WITH(SECRET), HOSTILITY_ARBITRARY, .tier = TIER_WASM},
        {"a", .tier = TIER_CONTAINER, "a is a native program"},
        {"a.c", WITH(TOOL), .tier = TIER_CONTAINER, "the tool python"},
        {"a.c", WITH(DEVICE), .tier = TIER_CONTAINER, "the device /dev/kvm"},
        {"a.c", WITH(SINGLE_FILE), .tier = TIER_CONTAINER, "/one%20file is a single file"},
        {"a.c", WITH(NETWORK), .tier = TIER_CONTAINER, "reach mock.test:80"},
        {"a", 0, HOSTILITY_HOSTILE, .tier = TIER_GVISOR, "hostility is hostile"},
        {"a", .least = HOSTILITY_HOSTILE, TIER_GVISOR, "hostility is hostile"},
        {"a.c", WITH(TOOL), HOSTILITY_ARBITRARY, .tier = TIER_MICROVM, "hostility is arbitrary"},
    };
    array_each (row, rows) {
        SCOPED_ARENA(arena);
        struct selection got = choose(arena, row->command, row->grants, row->hostility, row->least);
        assert_int_equal(got.tier, row->tier);
        assert_int_equal(got.escalations.count, row->tier);
        assert_null(got.inexpressible);
        if (row->last_reason)
            assert_contains(got.escalations.items[row->tier - 1].reason, row->last_reason);
    }
}

static void a_module_is_refused_what_would_move_source_on(void **state)
{
    SCOPED_ARENA(arena);
    struct selection got = choose(arena, "a.wat", WITH(DEVICE) | WITH(TOOL), 0, 0);
    struct error error;
    assert_false(selection_is_expressible(&got, &error));
    assert_contains(error.message, "/dev/kvm");
    assert_contains(error.message, "python");
}

static void assert_no_lower(struct selection more, struct selection less)
{
    assert_true(more.tier >= less.tier && more.native_tier >= less.native_tier);
    assert_true(more.inexpressible || !less.inexpressible);
}

/* The inputs are few enough to try them all. */
static void more_grants_or_hostility_never_lower_the_tier(void **state)
{
    array_each (command, commands) {
        for (unsigned input = 0; input < 9 * WITH(GRANT_COUNT); input++) {
            SCOPED_ARENA(arena);
            unsigned grants = input / 9, hostility = input % 3, least = input / 3 % 3;
            struct selection less = choose(arena, *command, grants, hostility, least);
            for (unsigned grant = 0; grant < GRANT_COUNT; grant++)
                assert_no_lower(choose(arena, *command, grants | WITH(grant), hostility, least),
                                less);
            assert_no_lower(choose(arena, *command, grants, hostility + (hostility < 2), least),
                            less);
            assert_no_lower(choose(arena, *command, grants, hostility, least + (least < 2)), less);
        }
    }
}

static void a_profile_holds_only_what_its_grants_call_for(void **state)
{
    static const struct {
        const char *group, *import;
        unsigned any_of;
    } rows[] = {
        {WASM_GROUP_READ, PREVIEW_1 ".path_open", WITH(WORKSPACE) | WITH(READ) | WITH(WRITE)},
        {WASM_GROUP_WRITE, PREVIEW_1 ".path_rename", WITH(WORKSPACE) | WITH(WRITE)},
        {WASM_GROUP_SOCKETS, "wasi:sockets/tcp-create-socket@0.2.3", WITH(NETWORK)},
        {"native", PREVIEW_1 ".sock_accept"},
    };
    for (unsigned grants = 0; grants < WITH(GRANT_COUNT); grants++) {
        SCOPED_ARENA(arena);
        struct selection got = choose(arena, "a.wasm", grants, 0, 0);
        array_each (row, rows) {
            bool called_for = grants & row->any_of;
            assert_int_equal(strings_contain(&got.syscall_groups, row->group), called_for);
            assert_int_equal(wasm_import_is_among(&got.imports, row->import), called_for);
        }
        got = choose(arena, "a", grants, 0, 0);
        assert_string_equal(strings_join(arena, &got.syscall_groups, " "), "native");
        assert_int_equal(got.imports.count, 0);
    }
}

static void an_import_is_matched_whole(void **state)
{
    static const char *const near_misses[] = {
        PREVIEW_1 ".fd_write2", PREVIEW_1 ".fd_write.1", "wasi_unstable.fd_write", "",
        "wasi:cli/exit@0.20.0", "wasi:cli/exit@0.3.0",   "wasi:cli/exit@0.2.0-rc", "wasi:cli/exit",
    };
    SCOPED_ARENA(arena);
    struct selection got = choose(arena, "a.wasm", 0, 0, 0);
    assert_true(wasm_import_is_among(&got.imports, PREVIEW_1 ".fd_write"));
    assert_true(wasm_import_is_among(&got.imports, "wasi:cli/exit@0.2.12"));
    array_each (name, near_misses)
        assert_false(wasm_import_is_among(&got.imports, *name));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_reason_to_escalate),
        cmocka_unit_test(a_module_is_refused_what_would_move_source_on),
        cmocka_unit_test(more_grants_or_hostility_never_lower_the_tier),
        cmocka_unit_test(a_profile_holds_only_what_its_grants_call_for),
        cmocka_unit_test(an_import_is_matched_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

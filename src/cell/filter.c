/* Lays a rule table out as a binary search over runs of call numbers that share a verdict. The
 * kernel compiles a filter each time it is installed, so a short one starts a cell sooner. */
#include "cell/filter.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/seccomp.h>

#include "base/arena.h"

#if defined(__x86_64__)
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#else
#error "hutch has a system-call table for x86-64 and aarch64 only"
#endif

/* Numbers from here on are unknown. That takes in x32's, which have bit 30 set. */
enum { NUMBERS = 512 };

#define UNKNOWN (SECCOMP_RET_ERRNO | ENOSYS)
#define UNDECIDED 1U /* neither is a real action: they are SECCOMP_RET_KILL_THREAD with data */
#define BY_ARGUMENTS 2U

struct layout {
    const struct syscall_rule *rules;
    size_t count;
    unsigned groups;
    uint32_t verdicts[NUMBERS + 1];
    uint32_t run_starts[NUMBERS + 1];
    struct filter *filter;
    bool overflowed;
};

static size_t emit(struct layout *layout, uint16_t code, uint32_t operand)
{
    struct filter *filter = layout->filter;
    layout->overflowed |= filter->length == FILTER_MAX;
    filter->length -= filter->length == FILTER_MAX;
    filter->code[filter->length] = (struct sock_filter){.code = code, .k = operand};
    return filter->length++;
}

/* How far the jump at `from` must go to reach the next instruction that is emitted. */
static uint8_t distance_from(struct layout *layout, size_t from)
{
    size_t distance = layout->filter->length - from - 1;
    layout->overflowed |= distance > UINT8_MAX;
    return (uint8_t)distance;
}

static size_t emit_comparison(struct layout *layout, size_t offset, uint32_t mask, uint32_t value)
{
    emit(layout, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset);
    if (mask != UINT32_MAX)
        emit(layout, BPF_ALU | BPF_AND | BPF_K, mask);
    return emit(layout, BPF_JMP | BPF_JEQ | BPF_K, value);
}

static void emit_rule(struct layout *layout, const struct syscall_rule *rule)
{
    size_t jumps[2 * COUNT_OF(rule->tests)];
    size_t count = 0;
    array_each (test, rule->tests) {
        size_t low = offsetof(struct seccomp_data, args) + test->argument * sizeof(uint64_t);
        if (test->kind == TEST_MASKED_EQUAL)
            jumps[count++] = emit_comparison(layout, low, test->mask, test->value);
        for (size_t half = 0; test->kind == TEST_NULL && half < 2; half++)
            jumps[count++] = emit_comparison(layout, low + half * sizeof(uint32_t), UINT32_MAX, 0);
    }
    emit(layout, BPF_RET | BPF_K, rule->action);
    while (count--)
        layout->filter->code[jumps[count]].jf = distance_from(layout, jumps[count]);
}

static bool applies(const struct layout *layout, const struct syscall_rule *rule, uint32_t number)
{
    for (const int *listed = rule->numbers; rule->group & layout->groups && *listed >= 0; listed++)
        if ((uint32_t)*listed == number)
            return true;
    return false;
}

static void emit_verdict(struct layout *layout, uint32_t number)
{
    uint32_t verdict = layout->verdicts[number];
    for (size_t i = 0; verdict == BY_ARGUMENTS && i < layout->count; i++) {
        const struct syscall_rule *rule = &layout->rules[i];
        if (!applies(layout, rule, number))
            continue;
        emit_rule(layout, rule);
        if (rule->tests[0].kind == TEST_NONE)
            return;
    }
    emit(layout, BPF_RET | BPF_K,
         verdict == BY_ARGUMENTS || verdict == UNDECIDED ? UNKNOWN : verdict);
}

static void emit_search(struct layout *layout, const uint32_t *starts, size_t count)
{
    if (count == 1) {
        emit_verdict(layout, starts[0]);
        return;
    }
    size_t half = count / 2;
    size_t jump = emit(layout, BPF_JMP | BPF_JGE | BPF_K, starts[half]);
    emit_search(layout, starts, half);
    layout->filter->code[jump].jt = distance_from(layout, jump);
    emit_search(layout, starts + half, count - half);
}

static void decide_numbers(struct layout *layout)
{
    array_each (verdict, layout->verdicts)
        *verdict = UNDECIDED;
    for (size_t i = 0; i < layout->count; i++) {
        const struct syscall_rule *rule = &layout->rules[i];
        uint32_t verdict = rule->tests[0].kind == TEST_NONE ? rule->action : BY_ARGUMENTS;
        for (const int *number = rule->numbers; rule->group & layout->groups && *number >= 0;
             number++)
            if (*number < NUMBERS && layout->verdicts[*number] == UNDECIDED)
                layout->verdicts[*number] = verdict;
    }
}

bool filter_build(const struct syscall_rule *rules, size_t count, unsigned groups,
                  struct filter *filter)
{
    struct layout layout = {.rules = rules, .count = count, .groups = groups, .filter = filter};
    decide_numbers(&layout);
    size_t runs = 0;
    for (uint32_t number = 0; number <= NUMBERS; number++) {
        uint32_t verdict = layout.verdicts[number];
        if (number == 0 || verdict == BY_ARGUMENTS || verdict != layout.verdicts[number - 1])
            layout.run_starts[runs++] = number;
    }

    filter->length = 0;
    size_t arch = offsetof(struct seccomp_data, arch);
    filter->code[emit_comparison(&layout, arch, UINT32_MAX, NATIVE_ARCH)].jt = 1;
    emit(&layout, BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
    emit(&layout, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
    emit_search(&layout, layout.run_starts, runs);
    return !layout.overflowed;
}

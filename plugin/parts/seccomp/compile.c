// SPDX-License-Identifier: GPL-2.0-only
#include "parts/seccomp/compile.h"

#include <linux/seccomp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* With more rules than this, runc has libseccomp make a binary tree. */
#define LONGEST_LIST 32
#define BINARY_TREE 2

#define CPU_SECONDS 3

static void release(scmp_filter_ctx *context)
{
    if (*context)
        seccomp_release(*context);
}

#define CONTEXT __attribute__((cleanup(release))) scmp_filter_ctx

/* A context for that architecture alone, or NULL. */
static scmp_filter_ctx start(uint32_t token, uint32_t default_action)
{
    scmp_filter_ctx context = seccomp_init(default_action);

    if (!context || token == seccomp_arch_native())
        return context;
    if (!seccomp_arch_remove(context, SCMP_ARCH_NATIVE) && !seccomp_arch_add(context, token))
        return context;
    seccomp_release(context);
    return NULL;
}

static int generate(scmp_filter_ctx context, int fd, struct weir_error *error)
{
    int result = seccomp_export_bpf(context, fd);

    return result < 0 ? weir_fail(error, EINVAL, "libseccomp cannot make the filter: %s",
                                  strerror(-result))
                      : 0;
}

/* Pushes the instructions that were written to fd. */
static int collect(weir_seccomp_stack *stack, int fd, unsigned flags, struct weir_error *error)
{
    off_t size = lseek(fd, 0, SEEK_END);
    WEIR_FREE struct sock_filter *code = size > 0 ? malloc(size) : NULL;

    if (!code || pread(fd, code, size, 0) != size)
        return weir_fail_errno(error, "cannot fetch the filter from libseccomp");
    return weir_seccomp_stack_push(
        stack, &(struct weir_seccomp_filter){code, size / sizeof(*code), flags}, error);
}

static int add_rule(scmp_filter_ctx context, const struct weir_seccomp_rule *rule,
                    struct weir_error *error)
{
    int nr = seccomp_syscall_resolve_name(rule->name);
    int result = nr == __NR_SCMP_ERROR ? 0
                                       : seccomp_rule_add_array(context, rule->action, nr,
                                                                rule->count, rule->conditions);

    if (result == -EEXIST)
        return weir_fail(error, EINVAL, "syscalls[%zu]: the rule for %s contradicts an earlier one",
                         rule->entry, rule->name);
    if (result < 0)
        return weir_fail(error, EINVAL, "syscalls[%zu]: libseccomp refuses the rule for %s: %s",
                         rule->entry, rule->name, strerror(-result));
    return 0;
}

static int add_policy(scmp_filter_ctx context, const struct weir_seccomp_policy *policy,
                      struct weir_error *error)
{
    int result = 0;

    for (size_t i = 1; i < policy->arches.count; i++) {
        int added = seccomp_arch_add(context, policy->arches.items[i]);

        if (added < 0 && added != -EEXIST)
            return weir_fail(error, EINVAL,
                             "the architectures cannot share a filter with this machine's: %s",
                             added == -EDOM ? "their byte order differs" : strerror(-added));
    }
    for (size_t i = 0; !result && i < policy->rules.count; i++) {
        if (policy->rules.items[i].action != policy->default_action)
            result = add_rule(context, &policy->rules.items[i], error);
    }
    return result;
}

/* libseccomp 2.5.4 makes a broken tree of no rules, so those that it never gets do not count. */
static bool wants_tree(const struct weir_seccomp_policy *policy)
{
    size_t count = 0;

    for (size_t i = 0; i < policy->rules.count; i++) {
        const struct weir_seccomp_rule *rule = &policy->rules.items[i];

        count += rule->action != policy->default_action &&
                 seccomp_syscall_resolve_name_arch(policy->arches.items[0], rule->name) >= 0;
    }
    return count > LONGEST_LIST;
}

static int highest_named(const struct weir_seccomp_policy *policy, uint32_t token)
{
    int highest = 0;

    for (size_t i = 0; i < policy->rules.count; i++) {
        int nr = seccomp_syscall_resolve_name_arch(token, policy->rules.items[i].name);

        highest = WEIR_MAX(highest, nr);
    }
    return highest;
}

/* runc answers calls above the highest that a profile names with ENOSYS, so that libc falls back.
 */
static bool write_enosys(int fd, const struct weir_seccomp_policy *policy, uint32_t token)
{
    const struct weir_seccomp_arch *arch = weir_seccomp_arch_of(token);
    int highest = arch ? highest_named(policy, token) : 0;

    if (!highest)
        return true;

    const struct sock_filter test[] = {
        BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, arch->audit, 0, 4),
        BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JGT, highest, 0, 2),
        BPF_JUMP(BPF_JMP | BPF_JSET, token == SCMP_ARCH_X86_64 ? WEIR_SECCOMP_X32_BIT : 0, 1, 0),
        BPF_STMT(BPF_RET, SCMP_ACT_ERRNO(ENOSYS)),
    };

    return write(fd, test, sizeof(test)) == sizeof(test);
}

static bool refuses_by_default(const struct weir_seccomp_policy *policy)
{
    uint32_t action = policy->default_action & SECCOMP_RET_ACTION_FULL;

    return action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG && action != SECCOMP_RET_TRACE;
}

static int write_policy(int fd, const struct weir_seccomp_policy *policy, struct weir_error *error)
{
    CONTEXT context = start(policy->arches.items[0], policy->default_action);
    int result;

    if (!context)
        return weir_fail(error, EINVAL, "libseccomp refuses the default action");
    if (wants_tree(policy))
        seccomp_attr_set(context, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE);
    for (size_t i = 0; refuses_by_default(policy) && i < policy->arches.count; i++) {
        if (!write_enosys(fd, policy, policy->arches.items[i]))
            return weir_fail_errno(error, "cannot store the filter");
    }
    result = add_policy(context, policy, error);
    return result < 0 ? result : generate(context, fd, error);
}

/* libseccomp 2.5 loops for ever on some overlapping comparisons, so it runs in a child. */
static int write_policy_in_child(int fd, const struct weir_seccomp_policy *policy,
                                 struct weir_error *error)
{
    struct {
        int result;
        struct weir_error error;
    } *answer =
        mmap(NULL, sizeof(*answer), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child;
    int result;

    if (answer == MAP_FAILED)
        return weir_fail(error, ENOMEM, "out of memory");
    answer->result =
        weir_fail(&answer->error, EINVAL,
                  "libseccomp did not finish in %d seconds: simplify the conditions on arguments",
                  CPU_SECONDS);
    if ((child = fork()) == 0) {
        setrlimit(RLIMIT_CPU, &(struct rlimit){CPU_SECONDS, CPU_SECONDS});
        answer->result = write_policy(fd, policy, &answer->error);
        _exit(0);
    }
    if (child < 0)
        answer->result = weir_fail_errno(&answer->error, "cannot start a process");
    else
        waitpid(child, NULL, 0);
    result = answer->result;
    *error = answer->error;
    munmap(answer, sizeof(*answer));
    return result;
}

int weir_seccomp_compile(weir_seccomp_stack *stack, const struct weir_seccomp_policy *policy,
                         struct weir_error *error)
{
    WEIR_CLOSE int fd = memfd_create("weir-filter", MFD_CLOEXEC);
    int result = fd < 0 ? weir_fail_errno(error, "cannot store the filter")
                        : write_policy_in_child(fd, policy, error);

    return result < 0 ? result : collect(stack, fd, policy->flags, error);
}

/* libseccomp takes this machine's numbers, and translates them for other architectures by name. */
static int allow(scmp_filter_ctx context, struct weir_seccomp_call call)
{
    int nr = call.arch->token == seccomp_arch_native()
                 ? (int)call.nr
                 : seccomp_syscall_resolve_name(weir_seccomp_name(call).text);

    return nr == __NR_SCMP_ERROR ? 0 : seccomp_rule_add(context, SCMP_ACT_ALLOW, nr, 0);
}

/* Each architecture gets a context of its own, so that it gets only its own calls. */
static int merge_arch(scmp_filter_ctx *whole, const weir_seccomp_calls *calls,
                      const struct weir_seccomp_arch *arch, uint32_t refusal)
{
    CONTEXT part = start(arch->token, refusal);
    int result = part ? seccomp_attr_set(part, SCMP_FLTATR_ACT_BADARCH, refusal) : -EINVAL;

    for (size_t i = 0; !result && i < calls->count; i++) {
        if (calls->items[i].arch == arch)
            result = allow(part, calls->items[i]);
    }
    if (!result && *whole)
        result = seccomp_merge(*whole, part);
    else if (!result)
        *whole = part;
    if (!result)
        part = NULL;
    return result;
}

int weir_seccomp_compile_calls(weir_seccomp_stack *stack, const weir_seccomp_calls *calls,
                               uint32_t refusal, struct weir_error *error)
{
    CONTEXT whole = NULL;
    WEIR_CLOSE int fd = memfd_create("weir-filter", MFD_CLOEXEC);
    int result = 0;

    if (fd < 0)
        return weir_fail_errno(error, "cannot store the filter");
    for (const struct weir_seccomp_arch *arch = weir_seccomp_arches; !result && arch->name;
         arch++) {
        if (weir_seccomp_calls_use(calls, arch))
            result = merge_arch(&whole, calls, arch, refusal);
    }
    if (result < 0)
        return weir_fail(error, EINVAL, "libseccomp refuses the calls: %s", strerror(-result));
    result = generate(whole, fd, error);
    return result < 0 ? result : collect(stack, fd, 0, error);
}

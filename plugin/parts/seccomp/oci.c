// SPDX-License-Identifier: GPL-2.0-only
#include "parts/seccomp/oci.h"
#include "core/log.h"
#include "parts/seccomp/compile.h"
#include "parts/seccomp/json.h"

#include <ctype.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>

/* libseccomp's time grows with the square of these. Docker's profile has about 400 and 10. */
#define MAX_RULES 8192
#define MAX_CONDITIONS 2048

#define HIGHEST_ERRNO 4094 /* that libseccomp takes */
#define ARCH_PREFIX "SCMP_ARCH_"
#define KEYS(...) ((const char *const[]){__VA_ARGS__, "comment", NULL})
#define WORD(name) {#name, name}

struct profile {
    struct weir_seccomp_reader json;
    const struct weir_seccomp_target *target;
    struct weir_seccomp_policy policy;
    size_t conditions;
};

struct word {
    const char *name;
    uint32_t value;
};

static const struct word actions[] = {
    WORD(SCMP_ACT_ALLOW),
    WORD(SCMP_ACT_LOG),
    WORD(SCMP_ACT_NOTIFY),
    WORD(SCMP_ACT_TRAP),
    WORD(SCMP_ACT_KILL),
    WORD(SCMP_ACT_KILL_THREAD),
    WORD(SCMP_ACT_KILL_PROCESS),
    {"SCMP_ACT_ERRNO", SECCOMP_RET_ERRNO},
    {"SCMP_ACT_TRACE", SECCOMP_RET_TRACE},
    {0},
};

static const struct word comparisons[] = {
    WORD(SCMP_CMP_NE), WORD(SCMP_CMP_LT), WORD(SCMP_CMP_LE),        WORD(SCMP_CMP_EQ),
    WORD(SCMP_CMP_GE), WORD(SCMP_CMP_GT), WORD(SCMP_CMP_MASKED_EQ), {0},
};

/* weir installs a filter in a single thread, and without a listener. */
static const struct word flags[] = {
    WORD(SECCOMP_FILTER_FLAG_LOG),
    WORD(SECCOMP_FILTER_FLAG_SPEC_ALLOW),
    {"SECCOMP_FILTER_FLAG_TSYNC", 0},
    {"SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV", 0},
    {0},
};

static uint32_t look_up(struct weir_seccomp_reader *json, const char *key, const char *name,
                        const struct word *words)
{
    for (const struct word *word = words; word->name; word++) {
        if (!strcmp(word->name, name))
            return word->value;
    }
    if (*name)
        weir_seccomp_json_fail(json, key, "\"%.60s\" is unknown; one choice is %s", name,
                               words->name);
    else
        weir_seccomp_json_fail(json, key, "missing; one choice is %s", words->name);
    return 0;
}

/* A rule without errnoRet returns EPERM, not the profile's defaultErrnoRet. */
static uint32_t read_action(struct weir_seccomp_reader *json, const json_t *object, const char *key,
                            const char *errno_key)
{
    uint32_t action = look_up(json, key, weir_seccomp_json_text(json, object, key), actions);
    uint32_t data = weir_seccomp_json_number(
        json, object, errno_key, EPERM, action == SECCOMP_RET_ERRNO ? HIGHEST_ERRNO : UINT16_MAX);

    return action == SECCOMP_RET_ERRNO || action == SECCOMP_RET_TRACE ? action | data : action;
}

/* 0 for a name that libseccomp does not know. */
static uint32_t arch_token(const char *name)
{
    char lower[32] = "";

    if (strncmp(name, ARCH_PREFIX, strlen(ARCH_PREFIX)) != 0)
        return 0;
    name += strlen(ARCH_PREFIX);
    for (size_t i = 0; name[i] && i < sizeof(lower) - 1; i++)
        lower[i] = (char)tolower((unsigned char)name[i]);
    return seccomp_arch_resolve_name(lower);
}

static void add_arch(struct profile *profile, uint32_t token)
{
    for (size_t i = 0; i < profile->policy.arches.count; i++) {
        if (profile->policy.arches.items[i] == token)
            return;
    }
    if (!WEIR_PUSH(profile->policy.arches, token))
        weir_seccomp_json_fail(&profile->json, "architectures", "out of memory");
}

static void add_arches(struct profile *profile, const char *key, const json_t *names)
{
    const json_t *name;
    size_t i;

    json_array_foreach (names, i, name) {
        uint32_t token = arch_token(json_string_value(name));

        if (token)
            add_arch(profile, token);
        else
            weir_seccomp_json_fail(&profile->json, key, "libseccomp does not know \"%.60s\"",
                                   json_string_value(name));
    }
}

static void read_arches(struct profile *profile, const json_t *root)
{
    struct weir_seccomp_reader *json = &profile->json;
    const json_t *listed = weir_seccomp_json_list(json, root, "architectures", JSON_STRING);
    const json_t *map = weir_seccomp_json_list(json, root, "archMap", JSON_OBJECT);
    const json_t *entry;
    size_t i;

    if (json_array_size(listed) && json_array_size(map))
        weir_seccomp_json_fail(json, "archMap", "give either this or architectures");
    add_arch(profile, profile->target->arch->token);
    add_arches(profile, "architectures", listed);
    json_array_foreach (map, i, entry) {
        snprintf(json->place, sizeof(json->place), "archMap[%zu].", i);
        weir_seccomp_json_expect(json, entry, KEYS("architecture", "subArchitectures"));
        if (arch_token(weir_seccomp_json_text(json, entry, "architecture")) !=
            profile->target->arch->token)
            continue;
        add_arches(profile, "subArchitectures",
                   weir_seccomp_json_list(json, entry, "subArchitectures", JSON_STRING));
        break;
    }
}

struct tally {
    size_t asked, met;
};

static void note(struct tally *tally, bool met)
{
    tally->asked++;
    tally->met += met;
}

/* Each capability is a demand, and so are the list of machines and the kernel version. */
static struct tally read_demands(struct profile *profile, const json_t *entry, size_t index,
                                 const char *key)
{
    struct weir_seccomp_reader json = profile->json;
    const json_t *demands = weir_seccomp_json_get(&json, entry, key, JSON_OBJECT);
    struct tally tally = {0}, machines = {0};
    const json_t *item;
    size_t i;

    snprintf(json.place, sizeof(json.place), "syscalls[%zu].%s.", index, key);

    const json_t *arches = weir_seccomp_json_list(&json, demands, "arches", JSON_STRING);
    const json_t *caps = weir_seccomp_json_list(&json, demands, "caps", JSON_STRING);
    const char *version = weir_seccomp_json_text(&json, demands, "minKernel");

    weir_seccomp_json_expect(&json, demands, KEYS("arches", "caps", "minKernel"));
    json_array_foreach (caps, i, item)
        note(&tally, weir_seccomp_target_holds(profile->target, json_string_value(item)));
    json_array_foreach (arches, i, item)
        note(&machines, !strcmp(json_string_value(item), profile->target->arch->machine));
    if (machines.asked)
        note(&tally, machines.met);
    if (*version && !weir_seccomp_kernel_parse(version))
        weir_seccomp_json_fail(&json, "minKernel", "\"%.60s\" is no version, such as 4.8", version);
    if (*version)
        note(&tally, profile->target->kernel >= weir_seccomp_kernel_parse(version));
    profile->json.result = json.result;
    return tally;
}

static struct scmp_arg_cmp read_condition(struct profile *profile, const json_t *arg, size_t entry,
                                          size_t index)
{
    struct weir_seccomp_reader json = profile->json;
    struct scmp_arg_cmp condition;

    snprintf(json.place, sizeof(json.place), "syscalls[%zu].args[%zu].", entry, index);
    weir_seccomp_json_expect(&json, arg, KEYS("index", "op", "value", "valueTwo"));
    condition.arg = weir_seccomp_json_number(&json, arg, "index", 0, WEIR_SECCOMP_ARGS - 1);
    condition.op = look_up(&json, "op", weir_seccomp_json_text(&json, arg, "op"), comparisons);
    condition.datum_a = weir_seccomp_json_number(&json, arg, "value", 0, UINT64_MAX);
    condition.datum_b = weir_seccomp_json_number(&json, arg, "valueTwo", 0, UINT64_MAX);
    profile->json.result = json.result;
    return condition;
}

static void add_rule(struct profile *profile, const struct weir_seccomp_rule *rule)
{
    profile->conditions += rule->count;
    if (profile->policy.rules.count >= MAX_RULES || profile->conditions > MAX_CONDITIONS)
        weir_seccomp_json_fail(&profile->json, "names",
                               "past the limit of %d rules and %d conditions on arguments",
                               MAX_RULES, MAX_CONDITIONS);
    else if (!WEIR_PUSH(profile->policy.rules, *rule))
        weir_seccomp_json_fail(&profile->json, "names", "out of memory");
}

/* All conditions must hold, unless two are on one argument: then runc makes a rule of each. */
static void add_call(struct profile *profile, struct weir_seccomp_rule rule, const json_t *args)
{
    size_t count = json_array_size(args);
    unsigned seen = 0;

    if (!*rule.name)
        weir_seccomp_json_fail(&profile->json, "names", "a name is empty");
    for (size_t i = 0; i < count && !profile->json.result; i++) {
        struct scmp_arg_cmp condition =
            read_condition(profile, json_array_get(args, i), rule.entry, i);

        if (!(seen >> condition.arg & 1))
            rule.conditions[rule.count++] = condition;
        seen |= 1U << condition.arg;
    }
    if (rule.count == count) {
        add_rule(profile, &rule);
        return;
    }
    rule.count = 1;
    for (size_t i = 0; i < count && !profile->json.result; i++) {
        rule.conditions[0] = read_condition(profile, json_array_get(args, i), rule.entry, i);
        add_rule(profile, &rule);
    }
}

static void read_entry(struct profile *profile, const json_t *entry, size_t index)
{
    struct weir_seccomp_reader *json = &profile->json;

    snprintf(json->place, sizeof(json->place), "syscalls[%zu].", index);

    const json_t *names = weir_seccomp_json_list(json, entry, "names", JSON_STRING);
    const json_t *args = weir_seccomp_json_list(json, entry, "args", JSON_OBJECT);
    struct weir_seccomp_rule rule = {.name = weir_seccomp_json_text(json, entry, "name"),
                                     .entry = index};
    struct tally includes = read_demands(profile, entry, index, "includes");
    struct tally excludes = read_demands(profile, entry, index, "excludes");

    weir_seccomp_json_expect(
        json, entry, KEYS("name", "names", "action", "errnoRet", "args", "includes", "excludes"));
    if (*rule.name && json_array_size(names))
        weir_seccomp_json_fail(json, "name", "give either this or names");
    if (excludes.met || includes.met < includes.asked)
        return;
    rule.action = read_action(json, entry, "action", "errnoRet");
    if (*rule.name)
        add_call(profile, rule, args);
    for (size_t i = 0; i < json_array_size(names) && !json->result; i++) {
        rule.name = json_string_value(json_array_get(names, i));
        add_call(profile, rule, args);
    }
}

static void read_profile(struct profile *profile, const json_t *root)
{
    struct weir_seccomp_reader *json = &profile->json;
    const json_t *entries = weir_seccomp_json_list(json, root, "syscalls", JSON_OBJECT);
    const json_t *flag_names = weir_seccomp_json_list(json, root, "flags", JSON_STRING);
    const json_t *item;
    size_t i;

    weir_seccomp_json_expect(json, root,
                             KEYS("defaultAction", "defaultErrnoRet", "architectures", "archMap",
                                  "flags", "listenerPath", "listenerMetadata", "syscalls"));
    profile->policy.default_action = read_action(json, root, "defaultAction", "defaultErrnoRet");
    if (profile->policy.default_action == SCMP_ACT_NOTIFY)
        weir_seccomp_json_fail(json, "defaultAction", "runc does not take SCMP_ACT_NOTIFY here");
    json_array_foreach (flag_names, i, item)
        profile->policy.flags |= look_up(json, "flags", json_string_value(item), flags);
    read_arches(profile, root);
    for (i = 0; i < json_array_size(entries) && !json->result; i++)
        read_entry(profile, json_array_get(entries, i), i);
}

static void warn_of_keys(const char *source, const char *what, json_t *object)
{
    char list[800] = "";
    size_t length = 0;
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value) {
        if (length < sizeof(list))
            length += snprintf(list + length, sizeof(list) - length, " %s", key);
    }
    if (length)
        weir_log(WEIR_LOG_WARNING, "%s: ignored, as runc would: %s:%s", source, what, list);
}

static void warn_of_ignored(const struct profile *profile, const char *source)
{
    json_auto_t *unknown = json_object();

    for (size_t i = 0; i < profile->policy.rules.count; i++) {
        const char *name = profile->policy.rules.items[i].name;

        if (seccomp_syscall_resolve_name(name) == __NR_SCMP_ERROR)
            json_object_set_new(unknown, name, json_null());
    }
    warn_of_keys(source, "unknown keys", profile->json.ignored);
    warn_of_keys(source, "calls that this libseccomp does not know", unknown);
}

int weir_seccomp_oci_read(weir_seccomp_stack *stack, const char *text, const char *source,
                          const struct weir_seccomp_target *target, struct weir_error *error)
{
    json_auto_t *root = weir_seccomp_json_parse(text, error);
    json_auto_t *ignored = json_object();
    const json_t *in_bundle = json_object_get(json_object_get(root, "linux"), "seccomp");
    struct profile profile = {.json = {.error = error, .ignored = ignored}, .target = target};
    int result;

    if (!root)
        return -EINVAL;
    read_profile(&profile, in_bundle ? in_bundle : root);
    result = profile.json.result;
    if (!result)
        result = weir_seccomp_compile(stack, &profile.policy, error);
    if (!result && source)
        warn_of_ignored(&profile, source);
    free(profile.policy.arches.items);
    free(profile.policy.rules.items);
    return result;
}

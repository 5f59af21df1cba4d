// SPDX-License-Identifier: GPL-2.0-only
#include "parts/seccomp/export.h"
#include "parts/seccomp/allowed.h"
#include "parts/seccomp/compile.h"
#include "parts/seccomp/oci.h"
#include "parts/seccomp/verdict.h"

#include <ctype.h>
#include <jansson.h>
#include <linux/seccomp.h>
#include <string.h>

#define NAMES_PER_LINE 6

struct export_job {
    const struct weir_seccomp_export *export;
    const struct weir_seccomp_target *target;
    weir_seccomp_calls allowed;
    char title[512];
};

static int check_cached(const struct export_job *job, const weir_seccomp_stack *stack,
                        struct weir_error *error)
{
    for (size_t i = 0; i < job->allowed.count; i++) {
        struct weir_seccomp_call call = job->allowed.items[i];
        struct weir_seccomp_verdict verdict;
        int result = weir_seccomp_judge(&verdict, stack, call, job->target->kernel, error);

        if (result < 0)
            return result;
        if (verdict.kind != WEIR_SECCOMP_CACHED)
            return weir_fail(error, EINVAL, "%s call %s would be %s, not cached", call.arch->name,
                             weir_seccomp_name(call).text, weir_seccomp_kind_names[verdict.kind]);
    }
    return 0;
}

static int make_raw(const struct export_job *job, weir_seccomp_stack *stack,
                    struct weir_error *error)
{
    int result = weir_seccomp_compile_calls(stack, &job->allowed, job->export->refusal, error);

    if (result < 0)
        return result;

    /* Older filters in the stack are not this one's fault. */
    weir_seccomp_stack own = {.items = &stack->items[stack->count - 1], .count = 1};

    return check_cached(job, &own, error);
}

/* Sorted, so that two exports compare well. NULL if memory ran out. */
static json_t *sorted_names(const weir_seccomp_calls *calls)
{
    json_t *names = json_array();

    for (size_t i = 0; names && i < calls->count; i++) {
        struct weir_syscall_name name = weir_seccomp_name(calls->items[i]);
        size_t at = 0;
        int order = 1;

        while (at < json_array_size(names) &&
               (order = strcmp(name.text, json_string_value(json_array_get(names, at)))) > 0)
            at++;
        if (order)
            json_array_insert_new(names, at, json_string(name.text));
    }
    return names;
}

/* A call of an architecture that is not listed kills, which a trial must not do. */
static bool lists(const struct export_job *job, const struct weir_seccomp_arch *arch)
{
    return weir_seccomp_calls_use(&job->allowed, arch) ||
           (job->export->refusal == SECCOMP_RET_LOG &&
            weir_seccomp_arch_main(arch) == job->target->arch);
}

static json_t *oci_arches(const struct export_job *job)
{
    json_t *arches = json_array();

    for (const struct weir_seccomp_arch *arch = weir_seccomp_arches; arch->name; arch++) {
        char name[32];

        snprintf(name, sizeof(name), "SCMP_ARCH_%s", arch->name);
        for (char *at = name; *at; at++)
            *at = (char)toupper((unsigned char)*at);
        if (lists(job, arch))
            json_array_append_new(arches, json_string(name));
    }
    return arches;
}

static char *oci_text(const struct export_job *job, json_t *names)
{
    uint32_t refusal = job->export->refusal, code = refusal & SECCOMP_RET_DATA;
    const char *other = refusal == SECCOMP_RET_LOG ? "SCMP_ACT_LOG" : "SCMP_ACT_KILL_PROCESS";
    json_auto_t *profile = json_pack(
        "{ss so* so s[{ss ss sO}]}", "defaultAction", code ? "SCMP_ACT_ERRNO" : other,
        "defaultErrnoRet", code ? json_integer(code) : NULL, "architectures", oci_arches(job),
        "syscalls", "comment", job->title, "action", "SCMP_ACT_ALLOW", "names", names);

    return json_dumps(profile, JSON_INDENT(2));
}

static void write_systemd_list(FILE *out, const char *setting, const char *mark,
                               const json_t *names)
{
    const json_t *name;
    size_t i;

    /* The empty assignment drops the unit's own list, with which this one would be merged. */
    fprintf(out, "%s=", setting);
    json_array_foreach (names, i, name) {
        if (i % NAMES_PER_LINE)
            fprintf(out, " %s", json_string_value(name));
        else
            fprintf(out, "\n%s=%s%s", setting, mark, json_string_value(name));
    }
    fputc('\n', out);
}

static void write_systemd(FILE *out, const struct export_job *job, const json_t *names)
{
    const struct weir_seccomp_arch *compat = job->target->arch + 1;
    int code = (int)(job->export->refusal & SECCOMP_RET_DATA);

    fprintf(out, "# %s\n[Service]\n", job->title);
    if (job->export->refusal == SECCOMP_RET_LOG) {
        write_systemd_list(out, "SystemCallLog", "~", names);
        return;
    }
    fputs("SystemCallArchitectures=\nSystemCallArchitectures=native\n", out);
    if (lists(job, compat))
        fprintf(out, "SystemCallArchitectures=%s\n", compat->name);
    fprintf(out, "SystemCallErrorNumber=%s\n", code ? strerrorname_np(code) : "kill");
    write_systemd_list(out, "SystemCallFilter", "", names);
}

/* systemd gives libseccomp the same names as runc does, so one check serves both. */
static int write_names(FILE *out, const struct export_job *job, struct weir_error *error)
{
    WEIR_SECCOMP_STACK stack = {0};
    json_auto_t *names = sorted_names(&job->allowed);
    WEIR_FREE char *text = oci_text(job, names);
    int result = text ? weir_seccomp_oci_read(&stack, text, NULL, job->target, error)
                      : weir_fail(error, ENOMEM, "out of memory");

    if (result < 0 || (result = check_cached(job, &stack, error)) < 0)
        return result;
    if (job->export->format == WEIR_SECCOMP_SYSTEMD)
        write_systemd(out, job, names);
    else
        fprintf(out, "%s\n", text);
    return 0;
}

static int write_raw(FILE *out, const struct export_job *job, struct weir_error *error)
{
    WEIR_SECCOMP_STACK stack = {0};
    int result = make_raw(job, &stack, error);

    if (!result)
        fwrite(stack.items->code, sizeof(*stack.items->code), stack.items->length, out);
    return result;
}

/* A path may hold any bytes, and must not end a unit's comment or spoil JSON. */
static void set_title(struct export_job *job, const struct weir_seccomp_learned *learned)
{
    snprintf(job->title, sizeof(job->title), "Exported by weir from the profile%s of %.400s%s.",
             learned->programs.count > 1 ? "s" : "", learned->programs.items[0].path,
             learned->programs.count > 1 ? " and what it starts" : "");
    for (char *at = job->title; *at; at++) {
        if (!isprint((unsigned char)*at))
            *at = '?';
    }
}

int weir_seccomp_export_filter(weir_seccomp_stack *stack, const struct weir_seccomp_export *export,
                               const struct weir_seccomp_learned *learned,
                               const struct weir_seccomp_target *target, struct weir_error *error)
{
    struct export_job job = {.export = export, .target = target};
    int result = weir_seccomp_allowed(&job.allowed, export, learned, target->arch, error);

    if (!result)
        result = make_raw(&job, stack, error);
    weir_seccomp_calls_free(&job.allowed);
    return result;
}

int weir_seccomp_export_write(FILE *out, const struct weir_seccomp_export *export,
                              const struct weir_seccomp_learned *learned,
                              const struct weir_seccomp_target *target, struct weir_error *error)
{
    struct export_job job = {.export = export, .target = target};
    int result = weir_seccomp_allowed(&job.allowed, export, learned, target->arch, error);

    set_title(&job, learned);
    if (!result)
        result = (export->format == WEIR_SECCOMP_RAW ? write_raw : write_names)(out, &job, error);
    weir_seccomp_calls_free(&job.allowed);
    return result;
}

// SPDX-License-Identifier: GPL-2.0-only
#include "cli/seccomp_report.h"
#include "cli/cli.h"
#include "parts/seccomp/text.h"

#include <string.h>

#define WIDTH 80
#define INDENT "    "

/* The calls with the same heading are listed together. An empty one leaves the call out. */
struct heading {
    char text[256];
};

typedef struct heading heading_of(const struct weir_seccomp_report *report,
                                  const struct weir_seccomp_row *row);

static struct weir_seccomp_text action(const struct weir_seccomp_verdict *verdict)
{
    return verdict->outcome.varies ? (struct weir_seccomp_text){"varies"}
                                   : weir_seccomp_action_text(verdict->outcome.mildest);
}

static int filter_number(const struct weir_seccomp_report *report,
                         const struct weir_seccomp_verdict *verdict)
{
    return (int)(verdict->filter - report->stack->items) + 1;
}

static void print_row(const struct weir_seccomp_report *report, const struct weir_seccomp_row *row)
{
    const struct weir_seccomp_verdict *verdict = &row->verdict;
    json_auto_t *line =
        json_pack("{ss ss ss sI ss ss* so*}", "syscall", weir_seccomp_name(row->call).text,
                  "verdict", weir_seccomp_kind_names[verdict->kind], "arch", report->arch->name,
                  "nr", (json_int_t)row->call.nr, "action", action(verdict).text, "reason",
                  verdict->reason, "used", report->learned ? json_boolean(row->used) : NULL);

    if (verdict->filter)
        json_object_update_new(
            line,
            json_pack("{si si ss}", "filter", filter_number(report, verdict), "instruction",
                      (int)verdict->instruction, "code",
                      weir_seccomp_instruction_text(verdict->filter, verdict->instruction).text));
    weir_print_json(line);
}

void weir_seccomp_report_json(const struct weir_seccomp_report *report)
{
    for (size_t i = 0; i < report->count; i++)
        print_row(report, &report->rows[i]);
}

static struct heading by_verdict(const struct weir_seccomp_report *report,
                                 const struct weir_seccomp_row *row)
{
    const struct weir_seccomp_verdict *verdict = &row->verdict;
    const char *kind = weir_seccomp_kind_names[verdict->kind];
    struct heading heading;

    if (verdict->filter)
        snprintf(heading.text, sizeof(heading.text), "%s: instruction %zu of filter %d, \"%s\", %s",
                 kind, verdict->instruction, filter_number(report, verdict),
                 weir_seccomp_instruction_text(verdict->filter, verdict->instruction).text,
                 verdict->reason);
    else if (verdict->kind == WEIR_SECCOMP_DENIED)
        snprintf(heading.text, sizeof(heading.text), "%s: %s", kind, action(verdict).text);
    else
        snprintf(heading.text, sizeof(heading.text), "%s%s%s", kind, verdict->reason ? ": " : "",
                 verdict->reason ? verdict->reason : "");
    return heading;
}

static struct heading if_unused(const struct weir_seccomp_report *report,
                                const struct weir_seccomp_row *row)
{
    const struct weir_seccomp_verdict *verdict = &row->verdict;
    bool exempt = verdict->kind == WEIR_SECCOMP_CACHED && verdict->reason;

    if (row->used || exempt || verdict->kind == WEIR_SECCOMP_DENIED)
        return (struct heading){""};
    return (struct heading){"allowed, but never used"};
}

static struct heading if_used(const struct weir_seccomp_report *report,
                              const struct weir_seccomp_row *row)
{
    if (!row->used || row->verdict.kind == WEIR_SECCOMP_CACHED)
        return (struct heading){""};
    return row->verdict.kind == WEIR_SECCOMP_DENIED ? (struct heading){"used, but denied"}
                                                    : (struct heading){"used, but not cached"};
}

/* Prints the rows that have this heading, and clears theirs. */
static void print_group(const struct weir_seccomp_report *report, struct heading *headings,
                        struct heading heading)
{
    size_t column = WIDTH;

    printf("\n  %s", heading.text);
    for (size_t i = 0; i < report->count; i++) {
        if (strcmp(headings[i].text, heading.text) != 0)
            continue;

        struct weir_syscall_name name = weir_seccomp_name(report->rows[i].call);

        if (column + 1 + strlen(name.text) > WIDTH)
            column = printf("\n" INDENT "%s", name.text) - 1;
        else
            column += printf(" %s", name.text);
        headings[i].text[0] = '\0';
    }
    putchar('\n');
}

static void print_groups(const struct weir_seccomp_report *report, heading_of *choose)
{
    struct heading headings[WEIR_MAX(report->count, 1)];

    for (size_t i = 0; i < report->count; i++)
        headings[i] = choose(report, &report->rows[i]);
    for (size_t kind = 0; kind < WEIR_SECCOMP_KINDS; kind++) {
        for (size_t i = 0; i < report->count; i++) {
            if (report->rows[i].verdict.kind == kind && headings[i].text[0])
                print_group(report, headings, headings[i]);
        }
    }
}

void weir_seccomp_report_text(const struct weir_seccomp_report *report, bool details)
{
    size_t totals[WEIR_SECCOMP_KINDS] = {0};

    for (size_t i = 0; i < report->count; i++)
        totals[report->rows[i].verdict.kind]++;
    printf("\n%s: %zu cached, %zu filtered, %zu denied\n", report->arch->name,
           totals[WEIR_SECCOMP_CACHED], totals[WEIR_SECCOMP_FILTERED], totals[WEIR_SECCOMP_DENIED]);
    if (details)
        print_groups(report, by_verdict);
    if (details && report->learned) {
        print_groups(report, if_unused);
        print_groups(report, if_used);
    }
}

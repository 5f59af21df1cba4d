// SPDX-License-Identifier: GPL-2.0-only
/* What the jails store, and what their worker reports. */
#include "fuzz.h"

#include "parts/jail/ignore.h"
#include "parts/jail/nodes.h"
#include "parts/jail/reports.h"

#include <dirent.h>
#include <sys/socket.h>
#include <zlib.h>

#define STATE_DIR SCRATCH "/state"
#define STATE_FILE STATE_DIR "/jails.state"
#define HEADER_SIZE 12

static const char jails_text[] =
    "jails:\n"
    "  a: {dry-run: yes, ignoreself: no, suricata: {severity: 1}, maxretry: 3, max-tracked: 100,\n"
    "      ignoreip: 198.51.100.0/24}\n"
    "  b: {dry-run: yes, ignoreself: no, suricata: {severity: 1}, maxretry: 2,\n"
    "      bantime-increment: yes}\n";

void __wrap_weir_eve_alert(struct weir_eve *eve, const struct weir_alert *alert)
{
    json_decref(alert->metadata);
}

static int open_counter(struct weir_failure_counter *counter)
{
    static struct weir_node *section;
    struct weir_error error;
    WEIR_JAILS(jails);

    section = section ? section : tree_of(jails_text);
    *counter = (struct weir_failure_counter){0};
    CHECK(!weir_jails_read(&jails, section, &error) && !weir_ignored_load(&jails, NULL, &error) &&
          !weir_jails_state_adopt(&counter->state, &jails, &error));
    return weir_jails_state_load(&counter->state, STATE_DIR, &error);
}

/* Also of the files that were set aside as damaged. */
static void clear_state(void)
{
    DIR *folder = weir_make_folders(STATE_DIR, 0700) < 0 ? NULL : opendir(STATE_DIR);
    int fd = folder ? dirfd(folder) : -1;

    CHECK(fd >= 0);
    for (const struct dirent *entry; (entry = readdir(folder));)
        unlinkat(fd, entry->d_name, 0);
    closedir(folder);
}

/* Frees the failure counter. A restart finds the same positions, and each offender that still
 * matters. */
static void check_restart(struct weir_failure_counter *counter)
{
    json_auto_t *positions = json_deep_copy(counter->state.positions);
    uint32_t counts[2];
    const char *kind;
    json_t *names;

    for (size_t i = 0; i < WEIR_COUNT(counts); i++) {
        weir_offenders_sweep(&counter->state.items[i].offenders, NOW);
        counts[i] = counter->state.items[i].offenders.count;
    }
    weir_failure_counter_free(counter);
    CHECK(!open_counter(counter));
    json_object_foreach (positions, kind, names)
        CHECK(!json_object_size(names) ||
              json_equal(names, json_object_get(counter->state.positions, kind)));
    for (size_t i = 0; i < WEIR_COUNT(counts); i++)
        CHECK(counter->state.items[i].offenders.count >= counts[i]);
    weir_failure_counter_free(counter);
}

/* A checksum of 0 is filled in, since no mutation would find it. */
static void mend_checksums(char *file, size_t size)
{
    uint32_t frame[2];

    for (size_t at = HEADER_SIZE; at + sizeof(frame) <= size; at += sizeof(frame) + frame[0]) {
        memcpy(frame, file + at, sizeof(frame));
        if (!frame[1] && frame[0] <= size - at - sizeof(frame))
            frame[1] = crc32(0, (const Bytef *)file + at + sizeof(frame), frame[0]);
        memcpy(file + at, frame, sizeof(frame));
    }
}

TARGET(jail_state)
{
    WEIR_FREE char *file = copy_of(input);
    struct weir_failure_counter counter;

    mend_checksums(file, input.size);
    clear_state();
    write_file(STATE_FILE, (struct input){file, input.size});
    if (open_counter(&counter) < 0)
        weir_failure_counter_free(&counter);
    else
        check_restart(&counter);
}

/* The size of a piece, as one byte, and the stream of reports. */
TARGET(worker_reports)
{
    /* Its large buffer is kept, as in the daemon. */
    static struct weir_bytes unread;
    struct weir_reports reports = {.unread = {unread.items, 0, unread.room}};
    size_t piece = 32 + take_number(&input, 1);
    struct weir_failure_counter counter;
    int pair[2], result = 0;

    clear_state();
    CHECK(!open_counter(&counter) && !socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    while (input.size && !result) {
        struct input bytes = take_bytes(&input, piece);

        CHECK(!weir_write_all(pair[1], bytes.at, bytes.size));
        result = weir_reports_read(&reports, pair[0], &counter);
        CHECK(!result || result == -EPROTO);
    }
    unread = reports.unread;
    reports.unread = (struct weir_bytes){0};
    weir_reports_clear(&reports);
    close(pair[0]);
    close(pair[1]);
    check_restart(&counter);
}

// SPDX-License-Identifier: GPL-2.0-only
/* The host detector's traces, saved profiles and command lines. */
#include "fuzz.h"

#include "parts/host/pairs.h"
#include "parts/host/record.h"
#include "parts/host/replay.h"
#include "parts/host/script.h"

#include <fcntl.h>
#include <stdarg.h>

static struct weir_host_replay replay;

static int replay_file(struct input trace, bool test)
{
    struct weir_error error;

    write_file(SCRATCH "/trace", trace);
    return weir_host_replay_file(&replay, SCRATCH "/trace", test, &error);
}

/* A trace to train on, "===", and one to test. The first has no anomaly against itself. */
TARGET(host_trace)
{
    struct weir_host_model model = {.window = 9, .frame = 128, .batch = 256, .freeze_ratio = 4};
    struct input training = take_until(&input, "===\n");

    weir_host_replay_init(&replay, &model);
    if (!replay_file(training, false) && !replay_file(training, true)) {
        for (size_t i = 0; i < replay.scores.count; i++)
            CHECK(replay.scores.items[i]->anomalies == 0);
        replay_file(input, true);
    }
    for (size_t i = 0; i < replay.scores.count; i++) {
        const struct weir_host_score *score = replay.scores.items[i];

        CHECK(score->max_lfc <= score->anomalies && score->anomalies <= score->calls);
    }
    weir_host_replay_free(&replay);
}

/* A row of host.db, or a line of an export. What is read is saved and read back whole. */
TARGET(host_profile)
{
    static struct weir_host_profile profile, again;
    json_auto_t *record = json_loadb(input.at, input.size, 0, NULL);
    struct weir_error error;

    if (weir_host_record_read(&profile, record, &error) < 0)
        return;

    json_auto_t *written = weir_host_record_write(&(struct weir_host_profiles){0}, &profile);

    CHECK(!weir_host_record_read(&again, written, &error));
    CHECK(!memcmp(&profile.key, &again.key, sizeof(again.key)));
    CHECK(!memcmp(profile.words, again.words, sizeof(again.words)));
    CHECK(!memcmp(profile.facts.pool, again.facts.pool, sizeof(again.facts.pool)));
    CHECK(profile.state == again.state && profile.span == again.span &&
          profile.calls == again.calls && profile.learned == again.learned);
}

/* The pairs of an alert in host.db. Accepting them changes only the testing table. */
TARGET(host_pairs)
{
    static struct weir_host_profile profile;
    json_auto_t *pairs = json_stringn(input.at, input.size);

    if (!weir_host_pairs_are_sound(pairs))
        return;
    memset(&profile, 0, sizeof(profile));
    CHECK(!weir_host_pairs_have(&profile, pairs));
    weir_host_pairs_add(&profile, pairs);
    CHECK(weir_host_pairs_have(&profile, pairs));
    for (size_t word = WEIR_HOST_CALLS / 4; word < WEIR_HOST_CELLS / 4; word++)
        CHECK(!(profile.words[word] & 0x00ff00ff00ff00ffULL));
}

/* part.mk has script.c call these three in place of the real ones. */

int fuzz_open_process(const char *path, int flags, ...)
{
    return dup(SCRATCH_FD);
}

int fuzz_stat_script(int folder, const char *path, struct stat *status, int flags)
{
    status->st_mode = S_IFREG;
    return strstr(path, "gone") ? -1 : 0;
}

int fuzz_find_interpreter(int map, const void *name, void *value)
{
    return strcmp(name, "python") ? -ENOENT : 0;
}

/* A process's program and its name, each on a line, and its command line. */
TARGET(host_script)
{
    WEIR_FREE char *program = text_of(take_until(&input, "\n"));
    char script[WEIR_HOST_PATH];

    unlink(SCRATCH "/exe");
    if (symlink(program, SCRATCH "/exe") < 0)
        return;
    write_file(SCRATCH "/comm", take_until(&input, "\n"));
    write_file(SCRATCH "/cmdline", input);
    if (weir_host_script_of(1, -1, script))
        CHECK(memmem(input.at, input.size, script, strlen(script)));
}

// SPDX-License-Identifier: GPL-2.0-only
/* The journal's saved cursor, matches and fields. libsystemd opens an empty folder and checks the
 * cursor and the matches. These functions put one entry at the start of that journal. */
#include "stand_ins.h"

#include "parts/jail/sources.h"
#include "parts/jail/sources/journal.h"
#include "sources/readers.h"

#include <sys/eventfd.h>
#include <systemd/sd-journal.h>

#define FOLDER SCRATCH "/journal"
#define ID "0123456789abcdef0123456789abcdef"
#define CURSOR "s=" ID ";i=1;b=" ID ";m=1;t=1;x=1"

static struct input fields;
static char *field;
static bool passed;

int __wrap_sd_journal_get_usage(sd_journal *journal, uint64_t *bytes)
{
    *bytes = 1;
    return 0;
}

int __wrap_sd_journal_get_fd(sd_journal *journal)
{
    static int quiet;

    return quiet = quiet ? quiet : eventfd(0, EFD_CLOEXEC);
}

int __wrap_sd_journal_next(sd_journal *journal)
{
    bool found = !passed;

    passed = true;
    return found;
}

int __wrap_sd_journal_previous(sd_journal *journal)
{
    return passed = true;
}

int __wrap_sd_journal_get_cursor(sd_journal *journal, char **cursor)
{
    return (*cursor = strdup(CURSOR)) ? 0 : -ENOMEM;
}

int __wrap_sd_journal_test_cursor(sd_journal *journal, const char *cursor)
{
    return !strcmp(cursor, CURSOR);
}

/* As in libsystemd, a field lasts only until the next is asked for. */
int __wrap_sd_journal_get_data(sd_journal *journal, const char *name, const void **data,
                               size_t *size)
{
    for (struct input rest = fields; rest.size;) {
        struct input found = take_until(&rest, "\n\n"), value = found;
        struct input key = take_until(&value, "=");

        if (key.size == strlen(name) && !memcmp(key.at, name, key.size)) {
            free(field);
            *data = field = copy_of(found);
            *size = found.size;
            return 0;
        }
    }
    return -ENOENT;
}

static bool is_sound(const char *position)
{
    static sd_journal *oracle;

    CHECK(oracle || (!mkdir(FOLDER, 0700) && !sd_journal_open_directory(&oracle, FOLDER, 0)));
    return !strncmp(position, "1 ", 2) && sd_journal_seek_cursor(oracle, position + 2) >= 0;
}

/* Starts the source and lets it read once. False if it refuses the settings. */
static bool read_journal(const struct weir_node *value)
{
    static struct weir_node *shared;
    static sd_event *loop;
    struct weir_error error;
    struct weir_journal_settings settings = {0};

    shared = shared ? shared : tree_of("journal-directory: " FOLDER);

    struct weir_source_setup setup = {&(struct weir_subscriber){0, "a", value}, 1, shared};
    bool taken = !weir_journal_source.configure(&settings, &setup, &error);

    worker = (struct worker){worker.positions};
    passed = false;
    if (taken) {
        WEIR_FREE void *self = calloc(1, weir_journal_reader.size);

        CHECK(loop || sd_event_new(&loop) >= 0);
        CHECK(!weir_journal_reader.start(self, &settings, NULL, loop, &error));
        CHECK(sd_event_run(loop, UINT64_MAX) > 0);
        weir_journal_reader.release(self);
    }
    return taken;
}

/* A damaged position is reported and replays nothing, and a restart counts no entry again. */
static void check_reading(const struct weir_node *value, const char *position)
{
    json_auto_t *positions = worker.positions = json_object();
    bool sound = is_sound(position);

    sound |= !*position || json_object_set_new(positions, "a", json_string(position)) < 0;
    if (!read_journal(value))
        return;
    CHECK(worker.damaged == !sound);
    CHECK(worker.lines <= sound && (*position || worker.lines == 1));
    if (worker.lines)
        CHECK(read_journal(value) && !worker.damaged && !worker.lines);
}

/* A position and a jail's settings, each on a line, and fields with an empty line between them. */
TARGET(journal)
{
    WEIR_FREE char *position = text_of(take_until(&input, "\n"));
    WEIR_FREE char *settings = text_of(take_until(&input, "\n"));
    struct weir_error error;
    struct weir_node *jail;

    if (weir_tree_parse(settings, "the input", &jail, &error) < 0)
        return;

    const struct weir_node *value = weir_source_named(jail, &weir_journal_source);

    fields = input;
    if (value)
        check_reading(value, position);
    weir_node_free(jail);
}

// SPDX-License-Identifier: GPL-2.0-only
/* Plays a worker that has gone wrong, against the daemon's side. Usage: reports WEIR.YAML SEED */
#include "parts/jail/reports.h"
#include "core/log.h"
#include "parts/jail/fd_broker.h"
#include "parts/schema.h"

#include <string.h>
#include <sys/socket.h>

#include "check.h"

static struct weir_reports reports;

static void keep_quiet(enum weir_log_level level, const char *line)
{
}

static void add_record(struct weir_bytes *bytes)
{
    struct weir_report_record record = {
        .type = below(WEIR_RECORD_STARTED + 1), .count = below(3), .size = below(40)};
    char text[40];

    record.prefix = weir_prefix_of(AF_INET, (uint8_t[]){192, 0, 2, below(256)});
    for (size_t i = 0; i < sizeof(text); i++)
        text[i] = (char)(below(4) ? 'a' + below(3) : below(2) * below(256));
    CHECK(weir_report_add(bytes, &record, text));
}

static int send_report(struct weir_failure_counter *counter, unsigned flaws)
{
    struct weir_bytes bytes = {0};
    uint32_t size = 0;
    int pair[2], result = 0;

    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair) &&
          weir_bytes_add(&bytes, &size, sizeof(size)));
    for (unsigned left = 1 + below(20); left; left--)
        add_record(&bytes);
    size = bytes.count - sizeof(size);
    memcpy(bytes.items, &size, sizeof(size));
    while (flaws--)
        bytes.items[below(bytes.count)] = (char)below(256);
    for (size_t done = 0, piece; !result && done < bytes.count; done += piece) {
        piece = 1 + below(bytes.count - done);
        CHECK(!weir_write_all(pair[1], bytes.items + done, piece));
        result = weir_reports_read(&reports, pair[0], counter);
    }
    reports.unread.count = 0;
    free(bytes.items);
    close(pair[0]);
    close(pair[1]);
    return result;
}

static void check_requests(void)
{
    const struct weir_request wrong[] = {{0, 0}, {WEIR_MAX_KINDS, 0}, {UINT64_MAX, 0}};
    const struct weir_sources none = {0};
    struct weir_fd_cache cache = {0};
    int pair[2];

    CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair));
    for (size_t i = 0; i < WEIR_COUNT(wrong); i++) {
        CHECK(!weir_write_all(pair[1], &wrong[i], sizeof(wrong[i])));
        CHECK(weir_fd_broker_serve(pair[0], &none, &cache) == -EPROTO);
    }
    CHECK(!weir_write_all(pair[1], wrong, sizeof(wrong)));
    CHECK(weir_fd_broker_serve(pair[0], &none, &cache) == -EPROTO);
}

static void open_counter(struct weir_failure_counter *counter, const struct weir_settings *settings)
{
    struct weir_error error;
    WEIR_JAILS(jails);

    *counter = (struct weir_failure_counter){.eve = weir_eve_open(settings)};
    CHECK(!weir_jails_read(&jails, settings->tree, &error));
    CHECK(!weir_jails_state_adopt(&counter->state, &jails, &error));
    CHECK(!weir_jails_state_load(&counter->state, settings->state_dir, &error));
}

static void close_counter(struct weir_failure_counter *counter)
{
    weir_failure_counter_free(counter);
    weir_eve_close(counter->eve);
}

int main(int argc, char **argv)
{
    WEIR_SETTINGS(settings);
    struct weir_failure_counter counter;
    struct weir_error error;
    unsigned refused = 0;

    CHECK(argc == 3 && !weir_settings_read(&settings, argv[1], &error));
    seed = strtoull(argv[2], NULL, 10);
    weir_log_to(keep_quiet);
    check_requests();
    open_counter(&counter, &settings);
    for (int round = 0; round < 400; round++) {
        int result = send_report(&counter, 1 + below(8));

        CHECK(!result || result == -EPROTO);
        refused += result != 0;
        CHECK(!send_report(&counter, 0));
    }
    CHECK(refused > 50 && counter.state.items[0].counters[WEIR_COUNT_DRY_BANS] > 50);

    json_auto_t *positions = json_deep_copy(counter.state.positions);

    close_counter(&counter);
    open_counter(&counter, &settings);
    CHECK(json_equal(json_object_get(positions, "files"),
                     json_object_get(counter.state.positions, "files")));
    close_counter(&counter);
    weir_reports_clear(&reports);
    return 0;
}

// SPDX-License-Identifier: GPL-2.0-only
/* Compares the offender table and the prefix lists with plain models, on seeded random input. */
#include "parts/jail/offenders.h"
#include "core/prefix_set.h"

#include <string.h>
#include <sys/socket.h>

#include "check.h"

#define START 1700000000U

static struct weir_prefix numbered(uint32_t number)
{
    return weir_prefix_of(AF_INET, &number);
}

static uint32_t within(const uint32_t *times, size_t count, uint32_t now, uint32_t findtime)
{
    uint32_t sum = 0;

    for (size_t i = 0; i < count; i++)
        sum += times[i] + findtime > now;
    return sum;
}

/* As in a jail, the count starts anew at maxretry. */
static void check_window(uint32_t maxretry)
{
    uint32_t findtime = 1 + below(100), pace = 2 + below(2 * findtime / maxretry + 2);
    uint32_t times[400], now = START;
    struct weir_offender offender = {0};
    size_t count = 0;

    for (size_t step = 0; step < WEIR_COUNT(times); step++) {
        now += below(pace);
        times[count] = below(8) ? now : now - below(findtime);

        uint32_t counted = weir_offender_fail(&offender, times[count++], 1, now, findtime);
        uint32_t exact = within(times, count, now, findtime);

        CHECK(maxretry > WEIR_TIME_SLOTS + 1 ? counted <= exact : counted == exact);
        if (counted >= maxretry) {
            offender = (struct weir_offender){0};
            count = 0;
        }
    }
}

/* The figure that the manual gives. */
static void check_steady_offender(uint32_t maxretry, uint32_t findtime)
{
    struct weir_offender offender = {0};
    uint32_t most = 0;

    for (uint32_t i = 0; i < 20 * maxretry; i++) {
        uint32_t now = START + (uint32_t)(i * (findtime / 1.3) / maxretry);
        uint32_t counted = weir_offender_fail(&offender, now, 1, now, findtime);

        most = WEIR_MAX(most, counted);
    }
    CHECK(most >= maxretry);
}

static uint32_t strike(struct weir_offenders *offenders, uint32_t number, uint32_t now)
{
    const struct weir_prefix prefix = numbered(number);

    return weir_offender_fail(weir_offenders_get(offenders, &prefix, now), now, 1, now,
                              offenders->findtime);
}

static void check_table_below_limit(void)
{
    static uint32_t latest[5000];
    struct weir_offenders offenders = {.limit = WEIR_COUNT(latest), .findtime = 20};

    memset(latest, 0, sizeof(latest));
    for (uint32_t now = START; now < START + 200; now++) {
        for (uint32_t left = below(now % 100 < 50 ? 600 : 5); left; left--) {
            uint32_t number = below(WEIR_COUNT(latest));

            strike(&offenders, number, now);
            latest[number] = now;
        }
        weir_offenders_sweep(&offenders, now);
        for (uint32_t number = 0; number < WEIR_COUNT(latest); number++) {
            const struct weir_prefix prefix = numbered(number);

            CHECK(!weir_offenders_find(&offenders, &prefix) ==
                  (latest[number] + offenders.findtime <= now));
        }
    }
    CHECK(!offenders.evicted && offenders.room < 1024);
    weir_offenders_free(&offenders);
}

static void check_table_at_limit(void)
{
    struct weir_offenders offenders = {.limit = 1000, .findtime = 600};

    strike(&offenders, 0, START);
    strike(&offenders, 0, START);
    for (uint32_t number = 1; number < 200000; number++)
        strike(&offenders, number, START + number / 1000);
    CHECK(offenders.count == 1000 && offenders.room == 1000 && offenders.evicted == 199000);
    CHECK(strike(&offenders, 0, START + 200) == 3);
    offenders.limit = 50;
    weir_offenders_sweep(&offenders, START + 200);
    CHECK(offenders.count == 50 && offenders.room == 50 && strike(&offenders, 0, START + 200) == 4);
    weir_offenders_free(&offenders);
}

static struct weir_prefix random_prefix(void)
{
    const uint8_t bytes[16] = {below(3), below(3), below(3), below(3)};
    int family = below(2) ? AF_INET : AF_INET6;
    struct weir_prefix prefix = weir_prefix_of(family, bytes);

    weir_prefix_cut(&prefix, (family == AF_INET ? WEIR_IPV4_AT : 0) + 32 - below(below(33) + 1));
    return prefix;
}

static void check_prefixes(void)
{
    struct weir_prefix plain[12], ordered[WEIR_COUNT(plain)];
    size_t count = below(WEIR_COUNT(plain) + 1);
    struct weir_prefix_set list = {.list = {ordered, count, count}};

    for (size_t i = 0; i < count; i++)
        ordered[i] = plain[i] = random_prefix();
    weir_prefix_set_sort(&list);
    for (int probe = 0; probe < 50; probe++) {
        const struct weir_prefix prefix = random_prefix();
        bool met = false;

        for (size_t i = 0; i < count; i++)
            met |= weir_prefix_covers(&plain[i], &prefix) || weir_prefix_covers(&prefix, &plain[i]);
        CHECK(weir_prefix_set_overlaps(&list, &prefix) == met);
    }
}

int main(int argc, char **argv)
{
    seed = argc > 1 ? strtoull(argv[1], NULL, 10) : 1;
    for (int round = 0; round < 500; round++) {
        check_window(1 + below(WEIR_TIME_SLOTS + 1));
        check_window(10 + below(60));
        check_prefixes();
        check_steady_offender(10 + below(300), 10 + below(4000));
    }
    check_table_below_limit();
    check_table_at_limit();
    return 0;
}

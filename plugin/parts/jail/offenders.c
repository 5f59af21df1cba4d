// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/offenders.h"

#include <string.h>

#define FIRST_ROOM 256
#define CANDIDATES 8
#define DAY 86400

static uint64_t mix(uint64_t one, uint64_t other)
{
    unsigned __int128 product = (unsigned __int128)one * other;

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Keyed, since attackers choose their addresses. */
static uint32_t *head_of(const struct weir_offenders *offenders, const struct weir_prefix *prefix)
{
    uint64_t halves[2];

    memcpy(halves, prefix->bytes, sizeof(halves));

    uint64_t hash = mix(halves[0] ^ offenders->key[0], halves[1] ^ offenders->key[1]);

    return &offenders->heads[mix(hash ^ prefix->length, offenders->key[2] | 1) & offenders->mask];
}

static void chain(struct weir_offenders *offenders, uint32_t index)
{
    uint32_t *head = head_of(offenders, &offenders->items[index].prefix);

    offenders->next[index] = *head;
    *head = index + 1;
}

static void unchain(struct weir_offenders *offenders, uint32_t index)
{
    uint32_t *link = head_of(offenders, &offenders->items[index].prefix);

    while (*link != index + 1)
        link = &offenders->next[*link - 1];
    *link = offenders->next[index];
}

static void resize(struct weir_offenders *offenders, uint32_t room)
{
    uint32_t chains = FIRST_ROOM;

    while (chains < room)
        chains *= 2;

    uint32_t *links = calloc((size_t)chains + room, sizeof(*links));
    struct weir_offender *items =
        links ? reallocarray(offenders->items, room, sizeof(*items)) : NULL;

    if (!items) {
        free(links);
        return;
    }
    if (!offenders->heads)
        arc4random_buf(offenders->key, sizeof(offenders->key));
    free(offenders->heads);
    offenders->items = items;
    offenders->heads = links;
    offenders->next = links + chains;
    offenders->mask = chains - 1;
    offenders->room = room;
    for (uint32_t i = 0; i < offenders->count; i++)
        chain(offenders, i);
}

/* As in fail2ban, a ban is forgotten a day after three times its length. */
unsigned weir_offender_bans(const struct weir_offender *offender, uint32_t now)
{
    int64_t length = (int64_t)offender->banned_until - offender->banned_at;

    return offender->banned_at + 3 * length + DAY >= now ? offender->bans : 0;
}

/* 0 if it no longer matters. Otherwise more for more failures and bans, then for later ones. */
static uint64_t worth(const struct weir_offenders *offenders, const struct weir_offender *offender,
                      uint32_t now)
{
    uint64_t weight = offender->banned_until > now;
    uint32_t latest = offender->banned_at;

    if (offenders->remember)
        weight += 2 * weir_offender_bans(offender, now);
    for (size_t i = 0; i < WEIR_TIME_SLOTS && offender->counts[i]; i++) {
        if ((uint64_t)offender->times[i] + offenders->findtime > now)
            weight += offender->counts[i];
        latest = offender->times[i];
    }
    return weight ? weight << 32 | latest : 0;
}

/* Unchains the least of the next few. The hand moves on, so a newcomer has time to fail again. */
static uint32_t evict(struct weir_offenders *offenders, uint32_t now)
{
    uint64_t least = UINT64_MAX;
    uint32_t victim = 0;

    for (int i = 0; i < CANDIDATES && least; i++) {
        offenders->hand = offenders->hand + 1 < offenders->count ? offenders->hand + 1 : 0;

        uint64_t value = worth(offenders, &offenders->items[offenders->hand], now);

        if (value < least) {
            least = value;
            victim = offenders->hand;
        }
    }
    offenders->evicted += least != 0;
    unchain(offenders, victim);
    return victim;
}

/* Fills the place of an unchained entry with the last. */
static void close_gap(struct weir_offenders *offenders, uint32_t index)
{
    if (index == --offenders->count)
        return;
    unchain(offenders, offenders->count);
    offenders->items[index] = offenders->items[offenders->count];
    chain(offenders, index);
}

struct weir_offender *weir_offenders_find(const struct weir_offenders *offenders,
                                          const struct weir_prefix *prefix)
{
    for (uint32_t at = offenders->count ? *head_of(offenders, prefix) : 0; at;
         at = offenders->next[at - 1]) {
        if (!memcmp(&offenders->items[at - 1].prefix, prefix, sizeof(*prefix)))
            return &offenders->items[at - 1];
    }
    return NULL;
}

struct weir_offender *weir_offenders_get(struct weir_offenders *offenders,
                                         const struct weir_prefix *prefix, uint32_t now)
{
    struct weir_offender *known = weir_offenders_find(offenders, prefix);

    if (known)
        return known;
    if (offenders->count == offenders->room && offenders->room < offenders->limit)
        resize(offenders, WEIR_MIN(WEIR_MAX(2 * offenders->room, FIRST_ROOM), offenders->limit));
    if (!offenders->room)
        return NULL;

    uint32_t index = offenders->count < WEIR_MIN(offenders->room, offenders->limit)
                         ? offenders->count++
                         : evict(offenders, now);

    offenders->items[index] = (struct weir_offender){.prefix = *prefix};
    chain(offenders, index);
    return &offenders->items[index];
}

void weir_offenders_sweep(struct weir_offenders *offenders, uint32_t now)
{
    for (uint32_t i = offenders->count; i--;) {
        if (!worth(offenders, &offenders->items[i], now)) {
            unchain(offenders, i);
            close_gap(offenders, i);
        }
    }
    while (offenders->count > offenders->limit)
        close_gap(offenders, evict(offenders, now));

    uint32_t enough = WEIR_MIN(WEIR_MAX(2 * offenders->count, FIRST_ROOM), offenders->limit);

    if (offenders->room > 2 * enough || offenders->room > offenders->limit)
        resize(offenders, enough);
}

static void shift(uint32_t *time, int64_t seconds)
{
    if (*time && *time != WEIR_NEVER)
        *time = WEIR_MIN(WEIR_MAX(*time + seconds, 1), (int64_t)WEIR_NEVER - 1);
}

void weir_offenders_shift(struct weir_offenders *offenders, int64_t seconds)
{
    for (uint32_t i = 0; i < offenders->count; i++) {
        struct weir_offender *offender = &offenders->items[i];

        shift(&offender->banned_at, seconds);
        shift(&offender->banned_until, seconds);
        for (size_t moment = 0; moment < WEIR_TIME_SLOTS; moment++)
            shift(&offender->times[moment], seconds);
    }
}

void weir_offenders_free(struct weir_offenders *offenders)
{
    free(offenders->items);
    free(offenders->heads);
    *offenders = (struct weir_offenders){0};
}

struct moments {
    uint32_t times[WEIR_TIME_SLOTS + 1], counts[WEIR_TIME_SLOTS + 1];
    size_t count;
};

static void insert(struct moments *moments, uint32_t time, uint32_t count)
{
    size_t at = moments->count;

    while (at && moments->times[at - 1] > time)
        at--;
    if (at && moments->times[at - 1] == time) {
        moments->counts[at - 1] += count;
        return;
    }
    for (size_t i = moments->count++; i > at; i--) {
        moments->times[i] = moments->times[i - 1];
        moments->counts[i] = moments->counts[i - 1];
    }
    moments->times[at] = time;
    moments->counts[at] = count;
}

/* Moves the failures back in time for which that makes the least difference. */
static void merge_closest(struct moments *moments)
{
    uint64_t least = UINT64_MAX;
    size_t later = 1;

    for (size_t i = 1; i < moments->count; i++) {
        uint64_t shift = (uint64_t)(moments->times[i] - moments->times[i - 1]) * moments->counts[i];

        if (shift < least) {
            least = shift;
            later = i;
        }
    }
    moments->counts[later - 1] += moments->counts[later];
    for (size_t i = later; i + 1 < moments->count; i++) {
        moments->times[i] = moments->times[i + 1];
        moments->counts[i] = moments->counts[i + 1];
    }
    moments->count--;
}

uint32_t weir_offender_fail(struct weir_offender *offender, uint32_t time, uint32_t count,
                            uint32_t now, uint32_t findtime)
{
    struct moments moments = {.count = 0};
    uint32_t sum = 0;

    /* A time ahead of now means that the clock was set back. */
    for (size_t i = 0; i < WEIR_TIME_SLOTS && offender->counts[i]; i++) {
        if ((uint64_t)offender->times[i] + findtime > now)
            insert(&moments, WEIR_MIN(offender->times[i], now), offender->counts[i]);
    }
    insert(&moments, time, count);
    if (moments.count > WEIR_TIME_SLOTS)
        merge_closest(&moments);
    for (size_t i = 0; i < WEIR_TIME_SLOTS; i++) {
        offender->times[i] = i < moments.count ? moments.times[i] : 0;
        offender->counts[i] = i < moments.count ? WEIR_MIN(moments.counts[i], UINT16_MAX) : 0;
        sum += offender->counts[i];
    }
    return sum;
}

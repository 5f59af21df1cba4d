// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/tally.h"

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
static uint32_t *head_of(const struct weir_tally *tally, const struct weir_prefix *prefix)
{
    uint64_t halves[2];

    memcpy(halves, prefix->bytes, sizeof(halves));

    uint64_t hash = mix(halves[0] ^ tally->key[0], halves[1] ^ tally->key[1]);

    return &tally->heads[mix(hash ^ prefix->length, tally->key[2] | 1) & tally->mask];
}

static void chain(struct weir_tally *tally, uint32_t index)
{
    uint32_t *head = head_of(tally, &tally->items[index].prefix);

    tally->next[index] = *head;
    *head = index + 1;
}

static void unchain(struct weir_tally *tally, uint32_t index)
{
    uint32_t *link = head_of(tally, &tally->items[index].prefix);

    while (*link != index + 1)
        link = &tally->next[*link - 1];
    *link = tally->next[index];
}

static void resize(struct weir_tally *tally, uint32_t room)
{
    uint32_t chains = FIRST_ROOM;

    while (chains < room)
        chains *= 2;

    uint32_t *links = calloc((size_t)chains + room, sizeof(*links));
    struct weir_offender *items = links ? reallocarray(tally->items, room, sizeof(*items)) : NULL;

    if (!items) {
        free(links);
        return;
    }
    if (!tally->heads)
        arc4random_buf(tally->key, sizeof(tally->key));
    free(tally->heads);
    tally->items = items;
    tally->heads = links;
    tally->next = links + chains;
    tally->mask = chains - 1;
    tally->room = room;
    for (uint32_t i = 0; i < tally->count; i++)
        chain(tally, i);
}

/* As in fail2ban, a ban is forgotten a day after three times its length. */
unsigned weir_offender_bans(const struct weir_offender *offender, uint32_t now)
{
    int64_t length = (int64_t)offender->banned_until - offender->banned_at;

    return offender->banned_at + 3 * length + DAY >= now ? offender->bans : 0;
}

/* 0 if it no longer matters. Otherwise more for more failures and bans, then for later ones. */
static uint64_t worth(const struct weir_tally *tally, const struct weir_offender *offender,
                      uint32_t now)
{
    uint64_t weight = offender->banned_until > now;
    uint32_t latest = offender->banned_at;

    if (tally->remember)
        weight += 2 * weir_offender_bans(offender, now);
    for (size_t i = 0; i < WEIR_MOMENTS && offender->counts[i]; i++) {
        if ((uint64_t)offender->times[i] + tally->findtime > now)
            weight += offender->counts[i];
        latest = offender->times[i];
    }
    return weight ? weight << 32 | latest : 0;
}

/* Unchains the least of the next few. The hand moves on, so a newcomer has time to fail again. */
static uint32_t evict(struct weir_tally *tally, uint32_t now)
{
    uint64_t least = UINT64_MAX;
    uint32_t victim = 0;

    for (int i = 0; i < CANDIDATES && least; i++) {
        tally->hand = tally->hand + 1 < tally->count ? tally->hand + 1 : 0;

        uint64_t value = worth(tally, &tally->items[tally->hand], now);

        if (value < least) {
            least = value;
            victim = tally->hand;
        }
    }
    tally->evicted += least != 0;
    unchain(tally, victim);
    return victim;
}

/* Fills the place of an unchained entry with the last. */
static void close_gap(struct weir_tally *tally, uint32_t index)
{
    if (index == --tally->count)
        return;
    unchain(tally, tally->count);
    tally->items[index] = tally->items[tally->count];
    chain(tally, index);
}

struct weir_offender *weir_tally_find(const struct weir_tally *tally,
                                      const struct weir_prefix *prefix)
{
    for (uint32_t at = tally->count ? *head_of(tally, prefix) : 0; at; at = tally->next[at - 1]) {
        if (!memcmp(&tally->items[at - 1].prefix, prefix, sizeof(*prefix)))
            return &tally->items[at - 1];
    }
    return NULL;
}

struct weir_offender *weir_tally_get(struct weir_tally *tally, const struct weir_prefix *prefix,
                                     uint32_t now)
{
    struct weir_offender *known = weir_tally_find(tally, prefix);

    if (known)
        return known;
    if (tally->count == tally->room && tally->room < tally->limit)
        resize(tally, WEIR_MIN(WEIR_MAX(2 * tally->room, FIRST_ROOM), tally->limit));
    if (!tally->room)
        return NULL;

    uint32_t index =
        tally->count < WEIR_MIN(tally->room, tally->limit) ? tally->count++ : evict(tally, now);

    tally->items[index] = (struct weir_offender){.prefix = *prefix};
    chain(tally, index);
    return &tally->items[index];
}

void weir_tally_sweep(struct weir_tally *tally, uint32_t now)
{
    for (uint32_t i = tally->count; i--;) {
        if (!worth(tally, &tally->items[i], now)) {
            unchain(tally, i);
            close_gap(tally, i);
        }
    }
    while (tally->count > tally->limit)
        close_gap(tally, evict(tally, now));

    uint32_t enough = WEIR_MIN(WEIR_MAX(2 * tally->count, FIRST_ROOM), tally->limit);

    if (tally->room > 2 * enough || tally->room > tally->limit)
        resize(tally, enough);
}

static void shift(uint32_t *time, int64_t seconds)
{
    if (*time && *time != WEIR_NEVER)
        *time = WEIR_MIN(WEIR_MAX(*time + seconds, 1), (int64_t)WEIR_NEVER - 1);
}

void weir_tally_shift(struct weir_tally *tally, int64_t seconds)
{
    for (uint32_t i = 0; i < tally->count; i++) {
        struct weir_offender *offender = &tally->items[i];

        shift(&offender->banned_at, seconds);
        shift(&offender->banned_until, seconds);
        for (size_t moment = 0; moment < WEIR_MOMENTS; moment++)
            shift(&offender->times[moment], seconds);
    }
}

void weir_tally_free(struct weir_tally *tally)
{
    free(tally->items);
    free(tally->heads);
    *tally = (struct weir_tally){0};
}

struct moments {
    uint32_t times[WEIR_MOMENTS + 1], counts[WEIR_MOMENTS + 1];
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
    for (size_t i = 0; i < WEIR_MOMENTS && offender->counts[i]; i++) {
        if ((uint64_t)offender->times[i] + findtime > now)
            insert(&moments, WEIR_MIN(offender->times[i], now), offender->counts[i]);
    }
    insert(&moments, time, count);
    if (moments.count > WEIR_MOMENTS)
        merge_closest(&moments);
    for (size_t i = 0; i < WEIR_MOMENTS; i++) {
        offender->times[i] = i < moments.count ? moments.times[i] : 0;
        offender->counts[i] = i < moments.count ? WEIR_MIN(moments.counts[i], UINT16_MAX) : 0;
        sum += offender->counts[i];
    }
    return sum;
}

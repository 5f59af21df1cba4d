// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/facts.h"

#include "core/text.h"
#include "parts/host/escape.h"

#include <string.h>

#define HEAD offsetof(struct weir_host_fact, text)

const char *const weir_host_shared_folders[WEIR_HOST_SHARED_FOLDERS] = {
    "/dev", "/etc", "/home",    "/opt",       "/proc", "/root",    "/run",       "/srv",
    "/sys", "/usr", "/usr/lib", "/usr/local", "/var",  "/var/lib", "/var/spool", "/var/www",
};

static const char *const kinds[] = {"",         "starts",  "runs-written", "runs-memfd",
                                    "connects", "listens", "writes",       "reads"};
static const char *const peers[] = {"any", "host", "private", "public"};
static const char *const protocols[] = {"tcp", "udp"};

uint64_t weir_host_text_hash(const char *text, size_t length)
{
    static uint64_t seed;

    if (!seed)
        arc4random_buf(&seed, sizeof(seed));

    uint64_t hash = seed;

    for (size_t i = 0; i < length; i++)
        hash = weir_host_mix(hash, (unsigned char)text[i]);
    return hash;
}

static uint64_t key_of(const struct weir_host_fact *fact)
{
    return weir_host_fact_key(weir_host_text_hash(fact->text, fact->length), fact);
}

bool weir_host_facts_have(const struct weir_host_facts *facts, const struct weir_host_fact *fact)
{
    return weir_host_knows(facts, key_of(fact));
}

bool weir_host_facts_add(struct weir_host_facts *facts, const struct weir_host_fact *fact)
{
    return weir_host_facts_have(facts, fact) || weir_host_learn_fact(facts, key_of(fact), fact);
}

bool weir_host_facts_next(const struct weir_host_facts *facts, uint32_t *at,
                          struct weir_host_fact *fact)
{
    if (*at >= WEIR_MIN(facts->used, WEIR_HOST_FACT_POOL) ||
        !__atomic_load_n(&facts->pool[*at], __ATOMIC_ACQUIRE))
        return false;
    memset(fact, 0, sizeof(*fact));
    memcpy(fact, &facts->pool[*at], HEAD);
    if (fact->kind >= WEIR_HOST_FACT_KINDS || fact->peer >= WEIR_COUNT(peers) || fact->udp > 1 ||
        fact->length >= WEIR_HOST_PATH)
        return false;
    memcpy(fact->text, &facts->pool[*at + HEAD], fact->length);
    *at += weir_host_fact_size(fact);
    return true;
}

/* The keys go last: a fact that is added meanwhile is then learned again, and not half kept. */
void weir_host_facts_clear(struct weir_host_facts *facts)
{
    memset(facts->stages, 0, sizeof(facts->stages));
    __sync_synchronize();
    memset(facts->pool, 0, WEIR_MIN(facts->used, sizeof(facts->pool)));
    facts->accept_until = facts->overflows = 0;
    facts->count = facts->used = facts->high_ports[0] = facts->high_ports[1] = 0;
    __sync_fetch_and_add(&facts->changes, 1);
    memset(facts->keys, 0, sizeof(facts->keys));
}

void weir_host_facts_copy(struct weir_host_facts *facts, const struct weir_host_facts *from)
{
    struct weir_host_fact fact;

    for (uint32_t at = 0; weir_host_facts_next(from, &at, &fact);)
        facts->overflows += !weir_host_facts_add(facts, &fact);
    __sync_synchronize();
    memcpy(facts->stages, from->stages, sizeof(facts->stages));
}

bool weir_host_facts_shift(struct weir_host_facts *facts, uint32_t from, uint32_t to)
{
    bool any = false;

    for (size_t i = 0; i < WEIR_COUNT(facts->stages); i++) {
        if (__sync_bool_compare_and_swap(&facts->stages[i].state, from, to)) {
            facts->stages[i].quiet_ms = 0;
            any = true;
        }
    }
    return any;
}

void weir_host_facts_wait(struct weir_host_facts *facts, bool reads, uint64_t passed_ms,
                          uint64_t wait_ms)
{
    for (size_t i = 0; i <= reads; i++) {
        struct weir_host_stage *stage = &facts->stages[i];

        /* The time that has just passed may have had a new fact in it, so it counts next time. */
        if (stage->state == WEIR_HOST_FACTS_TRAINING &&
            __sync_fetch_and_add(&stage->quiet_ms, passed_ms) > wait_ms)
            WEIR_WRITE(stage->state, WEIR_HOST_FACTS_NORMAL);
    }
}

const char *weir_host_fact_state_name(uint32_t state)
{
    static const char *const names[] = {"unseen", "training", "normal"};

    return names[state];
}

const char *weir_host_fact_kind_name(uint32_t kind)
{
    return kinds[kind];
}

static bool is_port(const struct weir_host_fact *fact)
{
    return fact->kind == WEIR_HOST_CONNECTS || fact->kind == WEIR_HOST_LISTENS;
}

static json_t *port_words(const struct weir_host_fact *fact)
{
    static const char *const places[] = {"for other hosts", "on this host", "at a private address",
                                         "at a public address"};
    bool listens = fact->kind == WEIR_HOST_LISTENS;
    const char *protocol = fact->udp ? "UDP" : "TCP",
               *verb = listens ? "listens on" : "connects to";
    const char *place =
        listens && fact->peer == WEIR_HOST_PEER_HOST ? "for this host only" : places[fact->peer];

    if (!fact->port)
        return json_sprintf("%s any high %s port %s", verb, protocol, place);
    return json_sprintf("%s %s port %u %s", verb, protocol, fact->port, place);
}

json_t *weir_host_fact_words(const struct weir_host_fact *fact)
{
    static const char *const verbs[] = {
        [WEIR_HOST_STARTS] = "starts",
        [WEIR_HOST_RUNS_WRITTEN] = "writes and runs",
        [WEIR_HOST_RUNS_MEMFD] = "runs from memory",
        [WEIR_HOST_WRITES] = "writes in",
        [WEIR_HOST_READS] = "reads in",
    };
    char words[WEIR_HOST_PATH + 32];

    if (is_port(fact))
        return port_words(fact);
    snprintf(words, sizeof(words), "%s %.*s", verbs[fact->kind], fact->length, fact->text);
    return weir_json_text(words);
}

json_t *weir_host_fact_write(const struct weir_host_fact *fact)
{
    if (is_port(fact))
        return json_pack("{ss ss si ss}", "kind", kinds[fact->kind], "protocol",
                         protocols[fact->udp], "port", fact->port, "peer", peers[fact->peer]);
    return json_pack("{ss so}", "kind", kinds[fact->kind], "path",
                     weir_host_write_path(fact->text));
}

static bool read_word(const json_t *record, const char *name, const char *const *words,
                      size_t count, uint8_t *value)
{
    const char *text = json_string_value(json_object_get(record, name));
    int index = text ? weir_word_index(text, words, count) : -1;

    *value = WEIR_MAX(index, 0);
    return index >= 0;
}

bool weir_host_fact_read(struct weir_host_fact *fact, const json_t *record)
{
    const json_t *port = json_object_get(record, "port");

    memset(fact, 0, sizeof(*fact));
    if (!read_word(record, "kind", kinds, WEIR_COUNT(kinds), &fact->kind) || !fact->kind)
        return false;
    if (!is_port(fact)) {
        bool sound =
            weir_host_read_path(json_object_get(record, "path"), fact->text, sizeof(fact->text));

        fact->length = strlen(fact->text);
        return sound;
    }
    fact->port = json_integer_value(port);
    return json_is_integer(port) && fact->port == json_integer_value(port) &&
           read_word(record, "protocol", protocols, WEIR_COUNT(protocols), &fact->udp) &&
           read_word(record, "peer", peers, WEIR_COUNT(peers), &fact->peer);
}

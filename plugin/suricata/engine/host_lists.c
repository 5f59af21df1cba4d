// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/host_lists.h"

#include "suricata/engine/plugin.h"

#include "detect-datarep.h"
#include "detect-dataset.h"

/* Suricata's headers do not name these. */
enum command {
    SET = 0,
    UNSET = 1,
    IS_NOT_SET = 2,
    IS_SET = 3,
    REPUTATION = -1, /* datarep */
};

struct weir_dataset_use {
    Dataset *set;
    bool watched;
    bool added, removed; /* some rule does that with an address of its packet */
    bool foreign;        /* some rule writes anything else */
    uint32_t peak;       /* the most entries that it had at a lookup since it was cleared */
};

struct lookup {
    Dataset *set; /* NULL: another keyword */
    int command;
};

static struct lookup lookup_of(const SigMatchData *keyword)
{
    const DetectDatasetData *dataset = (const DetectDatasetData *)keyword->ctx;

    if (weir_keyword_is(keyword, "dataset"))
        return (struct lookup){dataset->set, dataset->cmd};
    if (weir_keyword_is(keyword, "datarep"))
        return (struct lookup){((const DetectDatarepData *)keyword->ctx)->set, REPUTATION};
    return (struct lookup){0};
}

static bool is_write(struct lookup lookup)
{
    return lookup.set && lookup.command != IS_SET && lookup.command != IS_NOT_SET &&
           lookup.command != REPUTATION;
}

/* WEIR_WRITES_SOURCE, WEIR_WRITES_TARGET, or 0 for any other buffer. */
static uint32_t end_of(const weir_buffer *engine)
{
    if (weir_buffer_is(engine, "ip.src"))
        return WEIR_WRITES_SOURCE;
    return weir_buffer_is(engine, "ip.dst") ? WEIR_WRITES_TARGET : 0;
}

/* Telling the kernel. */

static struct weir_hosts *hosts(void)
{
    return &weir_plugin.kernel.groups.space.arena->hosts;
}

static void note_whole_list(void)
{
    __atomic_add_fetch(&hosts()->lists, 1, __ATOMIC_SEQ_CST);
}

/* An entry starts with its address. Suricata calls both hooks once a lookup would see the change,
 * or wait for it. */
static void note_entry(const void *entry)
{
    uint32_t index = weir_listed_index(WEIR_LOAD(uint32_t, entry));

    __atomic_add_fetch(&hosts()->listed[index], 1, __ATOMIC_SEQ_CST);
}

/* A table does not name itself to its functions, so each pair of them needs hooks of its own:
 * IPv4 and IPv6, with and without JSON. */
static struct entry_functions {
    int (*add)(void *entry, void *from);
    void (*release)(void *entry);
} wrapped[4];

#define DEFINE_HOOKS(n)                                                                            \
    static int on_add_##n(void *entry, void *from)                                                 \
    {                                                                                              \
        note_entry(from);                                                                          \
        return wrapped[n].add(entry, from);                                                        \
    }                                                                                              \
    static void on_release_##n(void *entry)                                                        \
    {                                                                                              \
        note_entry(entry);                                                                         \
        wrapped[n].release(entry);                                                                 \
    }

DEFINE_HOOKS(0)
DEFINE_HOOKS(1)
DEFINE_HOOKS(2)
DEFINE_HOOKS(3)

static bool watch(Dataset *set)
{
    static const struct entry_functions hooks[WEIR_COUNT(wrapped)] = {{on_add_0, on_release_0},
                                                                      {on_add_1, on_release_1},
                                                                      {on_add_2, on_release_2},
                                                                      {on_add_3, on_release_3}};
    THashConfig *config = &set->hash->config;

    if (set->type != DATASET_TYPE_IPV4 && set->type != DATASET_TYPE_IPV6)
        return false;
    for (size_t i = 0; i < WEIR_COUNT(hooks); i++) {
        if (config->DataSet == hooks[i].add)
            return true;
        if (!wrapped[i].add)
            wrapped[i] = (struct entry_functions){config->DataSet, config->DataFree};
        if (wrapped[i].add != config->DataSet || wrapped[i].release != config->DataFree)
            continue;
        __atomic_store_n(&config->DataFree, hooks[i].release, __ATOMIC_SEQ_CST);
        __atomic_store_n(&config->DataSet, hooks[i].add, __ATOMIC_SEQ_CST);
        return true;
    }
    return false;
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct weir_host_lists *in_use;

void weir_notice_cleared_datasets(void)
{
    pthread_mutex_lock(&lock);
    for (struct weir_host_lists *lists = in_use; lists; lists = lists->next) {
        for (size_t i = 0; i < lists->uses.count; i++) {
            struct weir_dataset_use *use = &lists->uses.items[i];

            if (SC_ATOMIC_GET(use->set->hash->counter) < WEIR_READ(use->peak)) {
                WEIR_WRITE(use->peak, 0);
                note_whole_list();
            }
        }
    }
    pthread_mutex_unlock(&lock);
}

static bool reputation_loading;

void weir_reputation_loads(bool loading)
{
    if (WEIR_READ(reputation_loading) == loading)
        return;
    __atomic_store_n(&reputation_loading, loading, __ATOMIC_SEQ_CST);
    note_whole_list();
}

bool weir_reputation_is_loading(void)
{
    return __atomic_load_n(&reputation_loading, __ATOMIC_SEQ_CST) && DetectEngineReloadIsStart();
}

/* Reading the rules. */

static struct weir_dataset_use *use_of(const struct weir_host_lists *lists, const Dataset *set)
{
    for (size_t i = 0; i < lists->uses.count; i++) {
        if (lists->uses.items[i].set == set)
            return &lists->uses.items[i];
    }
    return NULL;
}

static bool note_uses(struct weir_host_lists *lists, const SigMatchData *first, uint32_t end)
{
    for (const SigMatchData *keyword = first; keyword; keyword = weir_next_keyword(keyword)) {
        struct lookup lookup = lookup_of(keyword);

        if (!lookup.set || (!end && !is_write(lookup)))
            continue;
        if (!use_of(lists, lookup.set) &&
            !WEIR_PUSH(lists->uses, (struct weir_dataset_use){.set = lookup.set}))
            return false;

        struct weir_dataset_use *use = use_of(lists, lookup.set);

        use->watched = use->watched || (end && watch(lookup.set));
        use->added |= lookup.command == SET;
        use->removed |= lookup.command == UNSET;
        use->foreign |= !end || lookup.command > IS_SET;
        if (is_write(lookup))
            lists->writes |= end;
    }
    return true;
}

static bool note_signature(struct weir_host_lists *lists, const Signature *s)
{
    bool noted = note_uses(lists, s->sm_arrays[DETECT_SM_LIST_BASE64_DATA], 0);

    for (const weir_buffer *engine = weir_first_buffer(s); engine;
         engine = weir_next_buffer(engine))
        noted &= note_uses(lists, engine->smd, end_of(engine));
    for (const DetectEngineAppInspectionEngine *app = s->app_inspect; app; app = app->next)
        noted &= note_uses(lists, app->smd, 0);
    for (const DetectEngineFrameInspectionEngine *frame = s->frame_inspect; frame;
         frame = frame->next)
        noted &= note_uses(lists, frame->smd, 0);
    return noted;
}

int weir_host_lists_find(struct weir_host_lists *lists, const Signature *first)
{
    for (const Signature *s = first; s; s = s->next) {
        if (!note_signature(lists, s))
            return -ENOMEM;
    }
    pthread_mutex_lock(&lock);
    lists->next = in_use;
    in_use = lists;
    pthread_mutex_unlock(&lock);
    return 0;
}

void weir_host_lists_clear(struct weir_host_lists *lists)
{
    pthread_mutex_lock(&lock);
    for (struct weir_host_lists **link = &in_use; *link; link = &(*link)->next) {
        if (*link == lists) {
            *link = lists->next;
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    free(lists->uses.items);
}

bool weir_writes_dataset(const Signature *signature)
{
    for (const weir_buffer *engine = weir_first_buffer(signature); engine;
         engine = weir_next_buffer(engine)) {
        for (const SigMatchData *keyword = engine->smd; keyword;
             keyword = weir_next_keyword(keyword)) {
            if (is_write(lookup_of(keyword)))
                return true;
        }
    }
    return false;
}

void weir_read_datasets(const Signature *signature, struct weir_rule *rule)
{
    for (const weir_buffer *engine = weir_first_buffer(signature); engine;
         engine = weir_next_buffer(engine)) {
        for (const SigMatchData *keyword = engine->smd; keyword;
             keyword = weir_next_keyword(keyword)) {
            struct lookup lookup = lookup_of(keyword);

            if (!lookup.set || !end_of(engine))
                continue;
            rule->gates |= WEIR_GATE_DATASETS;
            rule->selective |= lookup.command != IS_NOT_SET;
        }
    }
}

/* Deciding for a flow. */

static enum weir_dataset_trust trust_in(const struct weir_dataset_use *use, struct lookup lookup,
                                        bool in_writer)
{
    if (!use || !use->watched || use->foreign)
        return WEIR_DATASETS_UNWATCHED;

    /* A full dataset evicts an entry for each new one. That is noticed when it happens. */
    bool written =
        lookup.command == IS_NOT_SET || lookup.command == SET ? use->removed : use->added;

    if (!written)
        return WEIR_DATASETS_WATCHED;
    /* The kernel takes the packets of an armed flow to write nothing, unless they are hits. */
    return in_writer ? WEIR_DATASETS_UNWATCHED : WEIR_DATASETS_WRITTEN;
}

enum weir_dataset_trust weir_dataset_trust(const struct weir_host_lists *lists,
                                           const Signature *signature)
{
    enum weir_dataset_trust worst = WEIR_DATASETS_WATCHED;
    bool writer = weir_writes_dataset(signature);

    for (const weir_buffer *engine = weir_first_buffer(signature); engine;
         engine = weir_next_buffer(engine)) {
        for (const SigMatchData *keyword = engine->smd; keyword;
             keyword = weir_next_keyword(keyword)) {
            struct lookup lookup = lookup_of(keyword);

            if (lookup.set && end_of(engine))
                worst = WEIR_MAX(worst, trust_in(use_of(lists, lookup.set), lookup, writer));
        }
    }
    return worst;
}

/* A write matches only if it changes the dataset. */
static bool would_match(const SigMatchData *keyword, struct lookup lookup, const Address *address)
{
    const uint8_t *bytes = address->addr_data8;
    uint32_t len = address->family == AF_INET ? 4 : 16;

    switch (lookup.command) {
    case REPUTATION:
        return DetectDatarepBufferMatch(NULL, (const DetectDatarepData *)keyword->ctx, bytes, len);
    case SET:
        /* An IPv4 set takes the start of an IPv6 address. Up to 7.0.10, an IPv6 set refuses IPv4.
         */
        if (lookup.set->type == DATASET_TYPE_IPV4)
            len = 4;
        else if (len == 4 && strverscmp(WEIR_SURICATA_VERSION, "7.0.10") <= 0)
            return false;
        return DatasetLookup(lookup.set, bytes, len) != 1;
    case IS_NOT_SET:
        return DatasetLookup(lookup.set, bytes, len) != 1;
    case UNSET:
        return DatasetLookup(lookup.set, bytes, lookup.set->type == DATASET_TYPE_IPV4 ? 4 : len) ==
               1;
    default:
        return DatasetLookup(lookup.set, bytes, len) == 1;
    }
}

static void note_peak(struct weir_dataset_use *use)
{
    uint32_t count = SC_ATOMIC_GET(use->set->hash->counter);

    if (count > WEIR_READ(use->peak))
        WEIR_WRITE(use->peak, count);
}

bool weir_datasets_allow(const struct weir_host_lists *lists, const Signature *signature,
                         const Packet *packet, uint32_t *const limits[2])
{
    bool allowed = true, writer = weir_writes_dataset(signature);

    for (const weir_buffer *engine = weir_first_buffer(signature); engine;
         engine = weir_next_buffer(engine)) {
        uint32_t end = end_of(engine);
        bool target = end == WEIR_WRITES_TARGET;

        for (const SigMatchData *keyword = engine->smd; keyword;
             keyword = weir_next_keyword(keyword)) {
            struct lookup lookup = lookup_of(keyword);
            struct weir_dataset_use *use = end && lookup.set ? use_of(lists, lookup.set) : NULL;
            enum weir_dataset_trust trust = trust_in(use, lookup, writer);

            if (use && trust != WEIR_DATASETS_UNWATCHED) {
                note_peak(use);
                allowed &= would_match(keyword, lookup, target ? &packet->dst : &packet->src);
                *limits[target] |=
                    WEIR_LIMIT_LISTED | (trust == WEIR_DATASETS_WRITTEN ? WEIR_LIMIT_ACTIVE : 0);
            }
            /* What follows cannot undo it. */
            if (is_write(lookup))
                return allowed;
        }
    }
    return allowed;
}

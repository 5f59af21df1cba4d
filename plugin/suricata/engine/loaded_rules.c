// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/compat.h"

#include "core/eve.h"
#include "core/feed_format.h"
#include "core/log.h"
#include "core/text.h"
#include "parts/sids.h"
#include "suricata/engine/loaded_rules.h"
#include "suricata/engine/plugin.h"

#include "util-classification-config.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t version;
static char *classes; /* the whole message */
static int64_t rule_count = -1;

/* Suricata's table has those of classification.config, and any other that a rule names. */
static char *describe_classes(const HashTable *table)
{
    json_t *names = json_array();
    json_auto_t *message = json_pack("{s:o}", "classes", names);

    for (uint32_t i = 0; message && i < table->array_size; i++) {
        for (const HashTableBucket *bucket = table->array[i]; bucket; bucket = bucket->next)
            json_array_append_new(
                names, weir_json_text(((const SCClassConfClasstype *)bucket->data)->classtype));
    }
    return json_dumps(message, JSON_COMPACT);
}

static void check_sids(const DetectEngineCtx *engine)
{
    uint32_t base = weir_plugin.settings.eve.sid_base;

    for (const Signature *rule = engine->sig_list; rule; rule = rule->next) {
        if (rule->gid == 1 && rule->id >= base && rule->id - base < WEIR_SIDS) {
            weir_log(WEIR_LOG_WARNING,
                     "a rule has sid %u, but weir's own records use %u to %u; renumber it, or "
                     "change weir.eve.sid-base",
                     rule->id, base, base + WEIR_SIDS - 1);
            return;
        }
    }
}

void weir_loaded_rules_read(const DetectEngineCtx *engine)
{
    pthread_mutex_lock(&lock);
    /* Each worker brings the same engine. That of delayed-detect has no table yet. */
    if (engine->class_conf_ht && (!classes || engine->version != version)) {
        version = engine->version;
        free(classes);
        classes = describe_classes(engine->class_conf_ht);
        check_sids(engine);
        WEIR_WRITE(rule_count, engine->sig_cnt);
    }
    pthread_mutex_unlock(&lock);
}

int64_t weir_loaded_rules_count(void)
{
    return WEIR_READ(rule_count);
}

void weir_loaded_rules_send_classes(int fd)
{
    pthread_mutex_lock(&lock);
    if (classes && strlen(classes) <= WEIR_FEED_CLASSES_MAX)
        send(fd, classes, strlen(classes), MSG_NOSIGNAL | MSG_DONTWAIT);
    pthread_mutex_unlock(&lock);
}

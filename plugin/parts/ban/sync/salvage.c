// SPDX-License-Identifier: GPL-2.0-only
/* Salvages a corrupt store. A ban that is lost lets packets pass. One that returns after it was
 * lifted, or that has lost its exception in the allow list, drops them wrongly. So a doubtful ban
 * is left out. The kernel's maps, if they are still there, show what was in force. */
#include "parts/ban/sync/handle.h"

#include "core/log.h"

/* Its place in weir_store_format.tables. */
#define ALLOW_TABLE 0

static const char *text_of(sqlite3_value *value)
{
    return (const char *)sqlite3_value_text(value);
}

static bool is_prefix(sqlite3_value *value)
{
    const struct weir_prefix *prefix = sqlite3_value_blob(value);

    return prefix && sqlite3_value_bytes(value) == sizeof(*prefix) && prefix->length <= 128;
}

/* is_valid(prefix, jail, ports, protocols), in SQL. */
static void is_valid(sqlite3_context *context, int count, sqlite3_value **values)
{
    const struct weir_maps *maps = sqlite3_user_data(context);
    const char *jail = text_of(values[1]);
    struct weir_error ignored;
    struct weir_chain chain;
    bool valid = is_prefix(values[0]) &&
                 !weir_ban_check_fields(jail, text_of(values[2]), text_of(values[3]), &ignored);

    if (valid && maps->control) {
        weir_maps_get(maps, sqlite3_value_blob(values[0]), &chain);
        valid = weir_chain_has(&chain, jail);
    }
    sqlite3_result_int(context, valid);
}

/* The kernel's list also has the host's own addresses, and those of the settings. */
static int take_allowed(sqlite3 *db, struct weir_bans *bans, struct weir_error *error)
{
    static const char *const sql =
        "INSERT INTO allow SELECT ?1, ?2 WHERE NOT EXISTS (SELECT 1 FROM allow WHERE prefix = ?1)";
    struct weir_prefixes list = {0};
    WEIR_STATEMENT(insert);
    int result = weir_bans_read_network(bans, error);

    if (!result)
        result = weir_maps_allowed(&bans->maps, &list)
                     ? weir_db_prepare(db, &sql, &insert, 1, error)
                     : weir_fail(error, ENOMEM, "out of memory");
    for (size_t i = 0; !result && i < list.count; i++) {
        const struct weir_prefix *prefix = &list.items[i];

        sqlite3_bind_blob(insert, 1, prefix, sizeof(*prefix), SQLITE_TRANSIENT);
        sqlite3_bind_int(insert, 2,
                         weir_prefix_set_has(&bans->settings.allow, prefix) ? WEIR_ALLOW_SETTINGS
                                                                            : WEIR_ALLOW_COMMAND);
        if (!weir_prefix_set_has(&bans->network.own, prefix))
            result = weir_db_change(insert, error);
    }
    free(list.items);
    return result;
}

static int log_counts(void *unused, int count, char **values, char **names)
{
    weir_log(WEIR_LOG_WARNING, "salvaged %s bans and %s entries of the allow list", values[0],
             values[1]);
    return 0;
}

static int complete(sqlite3 *db, const struct weir_salvage *salvage, struct weir_error *error)
{
    /* The changes start at a new number, which no reader's cursor fits. */
    static const char tidy[] =
        "DELETE FROM bans WHERE NOT is_valid(prefix, jail, ports, protocols);"
        "DELETE FROM state WHERE rowid < (SELECT max(rowid) FROM state);"
        "UPDATE state SET token = random(), settings_token = random(),"
        "    count = (SELECT count(*) FROM bans);"
        "INSERT INTO changes (id) VALUES (1 << 60 | abs(random() >> 5))";
    struct weir_bans *bans = salvage->data;
    int result = 0;

    sqlite3_create_function(db, "is_valid", 4, SQLITE_UTF8, &bans->maps, is_valid, NULL, NULL);
    if (bans->maps.control) {
        result = take_allowed(db, bans, error);
    } else if (!salvage->whole[ALLOW_TABLE]) {
        weir_log(WEIR_LOG_WARNING, "the allow list cannot be read, so no ban is salvaged");
        result = weir_db_exec(db, "DELETE FROM bans", error);
    }
    if (!result && !(result = weir_db_exec(db, tidy, error)))
        sqlite3_exec(db, "SELECT count, (SELECT count(DISTINCT prefix) FROM allow) FROM state",
                     log_counts, NULL, NULL);
    return result;
}

int weir_bans_salvage(struct weir_bans *bans, struct weir_error *error)
{
    struct weir_db_format format = weir_store_format;

    format.complete = complete;
    return weir_db_replace(bans->state_dir, &format, bans, error);
}

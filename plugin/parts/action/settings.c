// SPDX-License-Identifier: GPL-2.0-only
#include "parts/action/settings.h"

#include "core/text.h"
#include "parts/action/job.h"
#include "parts/ban/ban.h"

#include <pwd.h>
#include <string.h>

#define MAX_ACTIONS 256
#define NOBODY 65534
#define HOUR 3600000
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Keys have a blank on either side. */
#define COMMON_KEYS " recipe jails events user timeout retries retry-delay queue "
#define URL_KEYS " url url-file ca-file "

static const struct recipe {
    const char *name, *keys, *needs;
    bool on_unban, has_url;
} recipes[] = {
    {"command", " command secret-file ", "command", true, true},
    {"webhook", URL_KEYS "secret-file secret-header ", "", true, false},
    {"chat", URL_KEYS, "", false, false},
    {"mail", URL_KEYS "to from login secret-file ", "to", false, true},
    {"abuseipdb", URL_KEYS "secret-file categories send-lines ", "secret-file", false, true},
    {"cloudflare", URL_KEYS "secret-file zone login mode ", "secret-file", true, true},
};

struct reading {
    struct weir_action action;
    const struct weir_node *events;
    const char *recipe, *user;
};

/* What follows reads values into the setup. These end up in headers, URLs and SMTP commands. */

static int put(const struct weir_field *field, void *setup, json_t *value, struct weir_error *error)
{
    return json_object_set_new(*(json_t **)setup, field->name, value) < 0
               ? weir_fail(error, EINVAL, "%s is not UTF-8", field->name)
               : 0;
}

static bool is_made_of(const char *text, const char *characters)
{
    return text && *text && strlen(text) < 256 && !text[strspn(text, characters)];
}

static int read_word(const struct weir_node *node, const struct weir_field *field, void *setup,
                     struct weir_error *error)
{
    if (!is_made_of(node->value, LETTERS DIGITS "-_"))
        return weir_node_expected(node, error, "a word of letters, digits, - and _");
    return put(field, setup, json_string(node->value), error);
}

static bool is_mailbox(const char *text)
{
    return is_made_of(text, LETTERS DIGITS "@.-_+=%/'&#!$*?^`{|}~");
}

static int read_mailbox(const struct weir_node *node, const struct weir_field *field, void *setup,
                        struct weir_error *error)
{
    if (!is_mailbox(node->value))
        return weir_node_expected(node, error, "a name or mail address, such as root@example.org");
    return put(field, setup, json_string(node->value), error);
}

static int read_file_name(const struct weir_node *node, const struct weir_field *field, void *setup,
                          struct weir_error *error)
{
    if (!node->value || *node->value != '/')
        return weir_node_expected(node, error, "the absolute path of a file");
    return put(field, setup, json_string(node->value), error);
}

static int read_url(const struct weir_node *node, const struct weir_field *field, void *setup,
                    struct weir_error *error)
{
    const struct weir_node *recipe = weir_node_get(node->parent, "recipe");
    const char *scheme = weir_action_scheme(recipe && recipe->value ? recipe->value : "");

    if (!node->value || !weir_action_is_url(node->value, scheme))
        return weir_node_fail(node, error, "must be a URL that begins with %s:// or %ss://", scheme,
                              scheme);
    return put(field, setup, json_string(node->value), error);
}

static int read_flag(const struct weir_node *node, const struct weir_field *field, void *setup,
                     struct weir_error *error)
{
    bool flag = false;
    int result = weir_field_bool(node, field, &flag, error);

    return result < 0 ? result : put(field, setup, json_boolean(flag), error);
}

static int read_list(const struct weir_node *node, const struct weir_field *field, void *setup,
                     struct weir_error *error)
{
    const struct weir_node *checked;
    json_auto_t *list = json_array();

    if (weir_field_texts(node, field, (void *)&checked, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < weir_node_count(node); i++) {
        if (json_array_append_new(list, json_string(weir_node_item(node, i)->value)) < 0)
            return weir_node_expected(node, error, "UTF-8");
    }
    return json_array_size(list) ? put(field, setup, json_incref(list), error)
                                 : weir_node_fail(node, error, "is empty");
}

static int read_command(const struct weir_node *node, const struct weir_field *field, void *setup,
                        struct weir_error *error)
{
    if (node->value && strchr(node->value, ' '))
        return weir_node_fail(node, error,
                              "runs no shell, so write it as [PROGRAM, ARGUMENT, ...]");
    return read_list(node, field, setup, error);
}

static int read_mailboxes(const struct weir_node *node, const struct weir_field *field, void *setup,
                          struct weir_error *error)
{
    int result = read_list(node, field, setup, error);

    for (size_t i = 0; !result && i < weir_node_count(node); i++) {
        if (!is_mailbox(weir_node_item(node, i)->value))
            result = weir_node_expected(weir_node_item(node, i), error,
                                        "a list of mail addresses, such as [root@example.org]");
    }
    return result;
}

static int read_categories(const struct weir_node *node, const struct weir_field *field,
                           void *setup, struct weir_error *error)
{
    int result = read_list(node, field, setup, error);

    for (size_t i = 0; !result && i < weir_node_count(node); i++) {
        if (!is_made_of(weir_node_item(node, i)->value, DIGITS))
            result = weir_node_expected(node, error, "a list of numbers, such as [18, 22]");
    }
    return result;
}

#define AT(member) offsetof(struct reading, member)

static const struct weir_field action_fields[] = {
    {"recipe", weir_field_text, AT(recipe), 0, 0},
    {"jails", weir_field_texts, AT(action.jails), 0, 0},
    {"events", weir_field_texts, AT(events), 0, 0},
    {"user", weir_field_text, AT(user), 0, 0},
    {"timeout", weir_field_duration, AT(action.timeout), 100, HOUR},
    {"retries", weir_field_number, AT(action.retries), 0, 20},
    {"retry-delay", weir_field_duration, AT(action.retry_delay), 10, HOUR},
    {"queue", weir_field_number, AT(action.queue), 1, 100000},
    {"command", read_command, AT(action.setup), 0, 0},
    {"url", read_url, AT(action.setup), 0, 0},
    {"url-file", read_file_name, AT(action.setup), 0, 0},
    {"ca-file", read_file_name, AT(action.setup), 0, 0},
    {"secret-file", read_file_name, AT(action.setup), 0, 0},
    {"secret-header", read_word, AT(action.setup), 0, 0},
    {"login", read_mailbox, AT(action.setup), 0, 0},
    {"to", read_mailboxes, AT(action.setup), 0, 0},
    {"from", read_mailbox, AT(action.setup), 0, 0},
    {"categories", read_categories, AT(action.setup), 0, 0},
    {"send-lines", read_flag, AT(action.setup), 0, 0},
    {"zone", read_word, AT(action.setup), 0, 0},
    {"mode", read_word, AT(action.setup), 0, 0},
};

static const struct recipe *find_recipe(const struct reading *reading)
{
    const char *name = reading->recipe;

    if (!name)
        name = json_object_get(reading->action.setup, "command") ? "command" : "webhook";
    for (size_t i = 0; i < WEIR_COUNT(recipes); i++) {
        if (!strcmp(name, recipes[i].name))
            return &recipes[i];
    }
    return NULL;
}

static int check_keys(const struct weir_node *node, const struct recipe *recipe,
                      const json_t *setup, struct weir_error *error)
{
    int urls = !!json_object_get(setup, "url") + !!json_object_get(setup, "url-file");

    for (size_t i = 0; i < WEIR_COUNT(action_fields); i++) {
        const struct weir_node *given = weir_node_get(node, action_fields[i].name);
        char key[32];

        snprintf(key, sizeof(key), " %s ", action_fields[i].name);
        if (given && !strstr(COMMON_KEYS, key) && !strstr(recipe->keys, key))
            return weir_node_fail(given, error, "has no meaning for the recipe %s", recipe->name);
    }
    if (*recipe->needs && !json_object_get(setup, recipe->needs))
        return weir_node_fail(node, error, "needs the setting \"%s\"", recipe->needs);
    if (urls > 1)
        return weir_node_fail(node, error, "has both url and url-file");
    if (!urls && !recipe->has_url)
        return weir_node_fail(node, error, "needs a url or a url-file%s",
                              weir_node_get(node, "recipe") ? "" : ", a command or a recipe");
    if (!strcmp(recipe->name, "mail") &&
        !json_object_get(setup, "login") != !json_object_get(setup, "secret-file"))
        return weir_node_fail(node, error, "needs both login and secret-file, or neither");
    return 0;
}

static int read_events(struct reading *reading, const struct recipe *recipe,
                       struct weir_error *error)
{
    struct weir_action *action = &reading->action;

    action->on_ban = !reading->events;
    action->on_unban = !reading->events && recipe->on_unban;
    for (size_t i = 0; i < weir_node_count(reading->events); i++) {
        const struct weir_node *event = weir_node_item(reading->events, i);

        if (!strcmp(event->value, "ban"))
            action->on_ban = true;
        else if (!strcmp(event->value, "unban") && strcmp(recipe->name, "abuseipdb") != 0)
            action->on_unban = true;
        else
            return weir_node_expected(event, error,
                                      strcmp(event->value, "unban") != 0 ? "ban or unban" : "ban");
    }
    return action->on_ban || action->on_unban ? 0
                                              : weir_node_fail(reading->events, error, "is empty");
}

static int check_jails(const struct weir_action *action, struct weir_error *error)
{
    if (action->jails && !weir_node_count(action->jails))
        return weir_node_fail(action->jails, error, "is empty");
    for (size_t i = 0; i < weir_node_count(action->jails); i++) {
        const struct weir_node *name = weir_node_item(action->jails, i);

        if (strcmp(name->value, "all") != 0 && strcmp(name->value, WEIR_MANUAL_JAIL) != 0 &&
            !weir_node_get(action->all_jails, name->value))
            return weir_node_expected(name, error, "all, manual or the name of a jail");
    }
    return 0;
}

/* Not the jails' user, whose worker could then read a command's secret. */
static int find_user(const struct weir_node *node, const struct reading *reading,
                     struct weir_error *error)
{
    struct passwd entry, *user = NULL;
    char texts[4096];

    getpwnam_r(reading->user ? reading->user : "weir-action", &entry, texts, sizeof(texts), &user);
    if (reading->user && !user)
        return weir_node_expected(weir_node_get(node, "user"), error, "a user of this machine");
    json_object_update_new(
        reading->action.setup,
        json_pack("{s:s, s:I, s:I, s:s}", "user", user ? user->pw_name : "nobody", "uid",
                  (json_int_t)(user ? user->pw_uid : NOBODY), "gid",
                  (json_int_t)(user ? user->pw_gid : NOBODY), "home", user ? user->pw_dir : "/"));
    return 0;
}

static int read_action(struct reading *reading, const struct weir_node *node,
                       struct weir_error *error)
{
    json_t *setup = reading->action.setup;
    int result = weir_node_read(node, action_fields, WEIR_COUNT(action_fields), reading, error);
    const struct recipe *recipe = find_recipe(reading);

    if (result < 0)
        return result;
    if (!weir_ban_is_name(node->key))
        return weir_node_fail(node, error, "needs a name of 1 to 127 bytes of printable UTF-8");
    if (!recipe)
        return weir_node_expected(weir_node_get(node, "recipe"), error,
                                  "one of command, webhook, chat, mail, abuseipdb and cloudflare");
    if ((result = check_keys(node, recipe, setup, error)) < 0 ||
        (result = read_events(reading, recipe, error)) < 0 ||
        (result = check_jails(&reading->action, error)) < 0)
        return result;
    json_object_set_new(setup, "recipe", json_string(recipe->name));
    json_object_set_new(setup, "timeout", json_integer(reading->action.timeout));
    return find_user(node, reading, error);
}

int weir_actions_read(struct weir_actions *actions, const struct weir_node *section,
                      struct weir_error *error)
{
    const struct weir_node *all = weir_node_get(section, "actions");

    if (weir_node_count(all) && all->kind != WEIR_NODE_MAP)
        return weir_node_expected(all, error, "a mapping of names to actions");
    if (weir_node_count(all) > MAX_ACTIONS)
        return weir_node_fail(all, error, "has more than %d actions", MAX_ACTIONS);
    for (size_t i = 0; i < weir_node_count(all); i++) {
        const struct weir_node *node = weir_node_item(all, i);
        struct reading reading = {.action = {.name = node->key,
                                             .all_jails = weir_node_get(section, "jails"),
                                             .timeout = 30000,
                                             .retry_delay = 5000,
                                             .retries = 5,
                                             .queue = 1000,
                                             .setup = json_object()}};
        int result = read_action(&reading, node, error);

        if (!result && !WEIR_PUSH(*actions, reading.action))
            result = weir_fail(error, ENOMEM, "out of memory");
        if (result < 0) {
            json_decref(reading.action.setup);
            return result;
        }
    }
    return 0;
}

void weir_actions_free(struct weir_actions *actions)
{
    for (size_t i = 0; i < actions->count; i++)
        json_decref(actions->items[i].setup);
    free(actions->items);
    *actions = (struct weir_actions){0};
}

bool weir_action_is_for(const struct weir_action *action, const char *jail)
{
    bool all = !action->jails;

    for (size_t i = 0; i < weir_node_count(action->jails); i++) {
        const char *name = weir_node_item(action->jails, i)->value;

        if (weir_key_is(name, jail))
            return true;
        all |= !strcmp(name, "all");
    }
    return all && weir_node_get(action->all_jails, jail);
}

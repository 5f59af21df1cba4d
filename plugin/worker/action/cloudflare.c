// SPDX-License-Identifier: GPL-2.0-only
/* The recipe that keeps an IP Access rule at Cloudflare for each banned address. */
#include "core/address.h"
#include "core/http/http.h"
#include "core/log.h"
#include "worker/action/recipe.h"

#include <string.h>

#define API "https://api.cloudflare.com/client/v4"
#define RULES "/firewall/access_rules/rules"
#define URL_SIZE 8192

struct access_rule {
    struct weir_prefix prefix;
    const char *target;
    char value[WEIR_PREFIX_SIZE], notes[96], url[URL_SIZE / 2];
};

/* Cloudflare stores an IPv6 address in full, and finds it only so. */
static void write_value(struct access_rule *rule)
{
    const uint8_t *bytes = rule->prefix.bytes;
    bool single = rule->prefix.length == 128, ipv4 = weir_prefix_is_ipv4(&rule->prefix);
    char *at = rule->value;

    rule->target = !single ? "ip_range" : ipv4 ? "ip" : "ip6";
    if (ipv4) {
        weir_prefix_text(&rule->prefix, rule->value);
        return;
    }
    for (size_t i = 0; i < sizeof(rule->prefix.bytes); i += 2)
        at += sprintf(at, "%s%02x%02x", i ? ":" : "", bytes[i], bytes[i + 1]);
    if (!single)
        sprintf(at, "/%u", rule->prefix.length);
}

static int ask(const struct weir_action_job *job, struct weir_api_call call, json_t **reply)
{
    const char *login = weir_job_text(job->setup, "login", NULL);
    WEIR_FREE char *bearer = NULL;

    if (asprintf(&bearer, "Bearer %s", job->secret) < 0)
        return EXIT_FAILURE;
    call.headers[0][0] = login ? "X-Auth-Key" : "Authorization";
    call.headers[0][1] = login ? job->secret : bearer;
    call.headers[1][0] = "X-Auth-Email";
    call.headers[1][1] = login;

    int status = weir_api_call(job, &call);

    if (reply)
        *reply = call.reply;
    else
        json_decref(call.reply);
    return status;
}

static int create(const struct weir_action_job *job, const struct access_rule *rule)
{
    json_auto_t *request = json_pack(
        "{s:s, s:{s:s, s:s}, s:s}", "mode", weir_job_text(job->setup, "mode", "block"),
        "configuration", "target", rule->target, "value", rule->value, "notes", rule->notes);
    WEIR_FREE char *body = json_dumps(request, JSON_COMPACT);

    return ask(job,
               (struct weir_api_call){"POST", rule->url, .type = "application/json", .body = body,
                                      .harmless = "duplicate_of_existing"},
               NULL);
}

/* The search also finds rules that someone else has made, and those stay. */
static const char *own_id(const struct access_rule *rule, const json_t *found)
{
    const char *value = weir_job_text(json_object_get(found, "configuration"), "value", "");
    const char *id = weir_job_text(found, "id", "");
    struct weir_prefix prefix;
    bool own = weir_prefix_parse(value, strlen(value), &prefix) &&
               !memcmp(&prefix, &rule->prefix, sizeof(prefix)) &&
               !strcmp(weir_job_text(found, "notes", ""), rule->notes);

    return own && *id && !id[strspn(id, "0123456789abcdef")] ? id : NULL;
}

static int delete_own(const struct weir_action_job *job, const struct access_rule *rule)
{
    char url[URL_SIZE], *value = weir_curl.easy_escape(NULL, rule->value, 0);
    json_auto_t *reply = NULL;

    snprintf(url, sizeof(url), "%s?configuration.target=%s&configuration.value=%s", rule->url,
             rule->target, value ?: "");
    weir_curl.free(value);

    int status = ask(job, (struct weir_api_call){"GET", .url = url}, &reply);
    const json_t *rules = json_object_get(reply, "result");

    if (!status && !json_is_array(rules)) {
        weir_log(WEIR_LOG_WARNING, "the server's reply is no list of rules");
        return EXIT_FAILURE;
    }
    for (size_t i = 0; !status && i < json_array_size(rules); i++) {
        const char *id = own_id(rule, json_array_get(rules, i));

        if (id) {
            snprintf(url, sizeof(url), "%s/%.64s", rule->url, id);
            status = ask(job, (struct weir_api_call){"DELETE", .url = url}, NULL);
        }
    }
    return status;
}

int weir_recipe_cloudflare(const struct weir_action_job *job)
{
    const char *address = weir_job_text(job->event, "address", "");
    const char *zone = weir_job_text(job->setup, "zone", NULL);
    struct access_rule rule;

    if (!weir_prefix_parse(address, strlen(address), &rule.prefix))
        return WEIR_ACTION_REFUSED;
    write_value(&rule);
    snprintf(rule.notes, sizeof(rule.notes), "weir on %s", weir_job_text(job->event, "host", ""));
    if (job->url)
        snprintf(rule.url, sizeof(rule.url), "%s", job->url);
    else
        snprintf(rule.url, sizeof(rule.url), API "/%s%s" RULES, zone ? "zones/" : "user",
                 zone ?: "");
    if (job->is_ban)
        return create(job, &rule);
    /* One rule serves the bans of all jails. */
    return json_is_true(json_object_get(job->event, "still_banned")) ? 0 : delete_own(job, &rule);
}

// SPDX-License-Identifier: GPL-2.0-only
/* The recipes that are one HTTP request: webhook, chat and abuseipdb. */
#include "core/http/http.h"
#include "core/log.h"
#include "core/text.h"
#include "worker/action/recipe.h"

#include <string.h>

#define ABUSEIPDB_URL "https://api.abuseipdb.com/api/v2/report"
#define BRUTE_FORCE "18"
#define COMMENT_MAX 1024

static int post(const struct weir_action_job *job, struct weir_api_call call)
{
    call.method = "POST";

    int status = call.body ? weir_api_call(job, &call) : EXIT_FAILURE;

    json_decref(call.reply);
    return status;
}

int weir_recipe_webhook(const struct weir_action_job *job)
{
    const char *header = weir_job_text(job->setup, "secret-header", NULL);
    WEIR_FREE char *body = json_dumps(job->event, JSON_COMPACT), *bearer = NULL;

    if (job->secret && !header && asprintf(&bearer, "Bearer %s", job->secret) < 0)
        return EXIT_FAILURE;
    return post(
        job, (struct weir_api_call){.url = job->url,
                                    .headers = {{header ?: "Authorization", bearer ?: job->secret}},
                                    .type = "application/json",
                                    .body = body});
}

/* It has no text from a log, which could mention a whole channel or forge a link. */
int weir_recipe_chat(const struct weir_action_job *job)
{
    char summary[WEIR_SUMMARY_SIZE];
    json_auto_t *message =
        json_pack("{s:o}", "text", weir_json_text(weir_job_summary(job, summary)));
    WEIR_FREE char *body = json_dumps(message, JSON_COMPACT);

    return post(job,
                (struct weir_api_call){.url = job->url, .type = "application/json", .body = body});
}

/* Comments are public, so only whole lines that were asked for go into one. */
static const char *comment_of(const struct weir_action_job *job, char comment[COMMENT_MAX + 1])
{
    bool with_lines = json_is_true(json_object_get(job->setup, "send-lines"));
    json_int_t failures = json_integer_value(json_object_get(job->event, "failures"));
    const char *jail = weir_job_text(job->event, "jail", "");
    const json_t *line;
    size_t i;

    if (failures)
        snprintf(comment, COMMENT_MAX + 1, "Banned by the jail %s, at failure %lld", jail,
                 failures);
    else
        snprintf(comment, COMMENT_MAX + 1, "Banned by hand, in the jail %s", jail);
    json_array_foreach (with_lines ? json_object_get(job->event, "lines") : NULL, i, line) {
        size_t used = strlen(comment);

        if (json_is_string(line) && used + 1 + json_string_length(line) <= COMMENT_MAX)
            snprintf(comment + used, COMMENT_MAX + 1 - used, "\n%s", json_string_value(line));
    }
    return comment;
}

static char *report_of(const struct weir_action_job *job, const char *source)
{
    const json_t *categories = json_object_get(job->setup, "categories"), *category;
    char comment[COMMENT_MAX + 1], *form = NULL;
    size_t size, i;
    FILE *stream = open_memstream(&form, &size);

    if (!stream)
        return NULL;

    char *address = weir_curl.easy_escape(NULL, source, 0);
    char *escaped = weir_curl.easy_escape(NULL, comment_of(job, comment), 0);

    fprintf(stream, "ip=%s&comment=%s&categories=%s", address ?: "", escaped ?: "",
            categories ? "" : BRUTE_FORCE);
    json_array_foreach (categories, i, category)
        fprintf(stream, "%s%s", i ? "%2C" : "", json_string_value(category));
    weir_curl.free(address);
    weir_curl.free(escaped);
    fclose(stream);
    return form;
}

/* It reports the address that failed, since the service takes no prefix. */
int weir_recipe_abuseipdb(const struct weir_action_job *job)
{
    const char *source = weir_job_text(job->event, "source", "");

    if (strchr(source, '/')) {
        weir_log(WEIR_LOG_WARNING, "AbuseIPDB takes only single addresses");
        return WEIR_ACTION_REFUSED;
    }

    WEIR_FREE char *form = report_of(job, source);

    return post(job, (struct weir_api_call){
                         .url = job->url ?: ABUSEIPDB_URL,
                         .headers = {{"Key", job->secret}, {"Accept", "application/json"}},
                         .type = "application/x-www-form-urlencoded",
                         .body = form,
                         .harmless = "only report the same IP address"});
}

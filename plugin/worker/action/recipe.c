// SPDX-License-Identifier: GPL-2.0-only
#include "worker/action/recipe.h"

#include "core/http/http.h"
#include "core/log.h"
#include "core/text.h"

#include <string.h>

#define QUOTED_MAX 180

const char *weir_job_text(const json_t *object, const char *key, const char *fallback)
{
    return json_string_value(json_object_get(object, key)) ?: fallback;
}

const char *weir_job_summary(const struct weir_action_job *job, char text[WEIR_SUMMARY_SIZE])
{
    const json_t *expires = json_object_get(job->event, "expires");
    double seconds =
        json_number_value(expires) - json_number_value(json_object_get(job->event, "since"));
    char length[WEIR_DURATION_SIZE] = "ever";

    if (json_is_number(expires))
        weir_duration_text((int64_t)(seconds + 0.5) * 1000, length);
    snprintf(text, WEIR_SUMMARY_SIZE, "%s: %s %s%s%s on %s", weir_job_text(job->event, "jail", ""),
             job->is_ban ? "banned" : "unbanned", weir_job_text(job->event, "address", ""),
             job->is_ban ? " for " : "", job->is_ban ? length : "",
             weir_job_text(job->event, "host", ""));
    weir_make_printable(text);
    return text;
}

struct reply {
    char text[WEIR_REPLY_MAX + 1];
    size_t size;
};

static size_t keep_reply(const char *bytes, size_t one, size_t size, void *data)
{
    struct reply *reply = data;
    size_t kept = WEIR_MIN(size, WEIR_REPLY_MAX - reply->size);

    memcpy(reply->text + reply->size, bytes, kept);
    reply->size += kept;
    return size;
}

static struct curl_slist *add_header(struct curl_slist *list, const char *name, const char *value)
{
    WEIR_FREE char *line = NULL;

    return value && asprintf(&line, "%s: %s", name, value) > 0 ? weir_curl.slist_append(list, line)
                                                               : list;
}

/* A reply may repeat the request, so it is not quoted where that would show a secret. */
static int judge(const struct weir_action_job *job, const struct weir_api_call *call, long status,
                 const char *reply)
{
    bool quoted = *reply && !job->url_is_secret && !(job->secret && strstr(reply, job->secret));

    if (status / 100 == 2 || (call->harmless && strstr(reply, call->harmless)))
        return 0;
    weir_log(WEIR_LOG_WARNING, "the server answered %ld%s%.*s", status, quoted ? ": " : "",
             quoted ? QUOTED_MAX : 0, reply);
    return status >= 500 || status == 408 || status == 429 ? EXIT_FAILURE : WEIR_ACTION_REFUSED;
}

/* Redirections are not followed, since the secret would go along. */
int weir_api_call(const struct weir_action_job *job, struct weir_api_call *call)
{
    WEIR_FREE struct reply *reply = calloc(1, sizeof(*reply));
    struct curl_slist *headers = add_header(NULL, "Content-Type", call->type);
    CURL *curl = weir_http_open(call->url, "http,https", weir_job_text(job->setup, "ca-file", NULL),
                                json_integer_value(json_object_get(job->setup, "timeout")));
    struct weir_error error = {"out of memory"};
    long status = 0;

    for (size_t i = 0; i < WEIR_COUNT(call->headers); i++)
        headers = add_header(headers, call->headers[i][0], call->headers[i][1]);
    if (call->body)
        weir_curl.easy_setopt(curl, CURLOPT_POSTFIELDS, call->body);
    weir_curl.easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call->method);
    weir_curl.easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    weir_curl.easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_reply);
    weir_curl.easy_setopt(curl, CURLOPT_WRITEDATA, reply);

    int result = reply ? weir_http_perform(curl, &status, &error) : -ENOMEM;

    weir_curl.easy_cleanup(curl);
    weir_curl.slist_free_all(headers);
    if (result < 0) {
        weir_log(WEIR_LOG_WARNING, "%s", error.text);
        return EXIT_FAILURE;
    }
    call->reply = json_loads(reply->text, 0, NULL);
    return judge(job, call, status, reply->text);
}

// SPDX-License-Identifier: GPL-2.0-only
/* The recipe that sends mail. It speaks SMTP, since sendmail needs privileges that the daemon's
 * service does not allow. */
#include "core/http/http.h"
#include "core/log.h"
#include "worker/action/recipe.h"

#include <string.h>
#include <time.h>

#define LOCAL_SERVER "smtp://localhost"
#define MAILBOX_SIZE 384

/* Servers refuse a name without a domain. */
static const char *mailbox_of(const char *name, const char *domain, char mailbox[MAILBOX_SIZE])
{
    bool whole = strchr(name, '@');

    snprintf(mailbox, MAILBOX_SIZE, "<%s%s%s>", name, whole ? "" : "@", whole ? "" : domain);
    return mailbox;
}

static void write_headers(FILE *mail, const struct weir_action_job *job, const char *from,
                          const struct curl_slist *to)
{
    char date[40] = "", subject[WEIR_SUMMARY_SIZE];
    time_t now = time(NULL);

    strftime(date, sizeof(date), "%a, %d %b %Y %T +0000", gmtime(&now));
    weir_job_summary(job, subject);
    for (char *at = subject; *at; at++)
        *at = (char)(*at & 0x80 ? '?' : *at);
    fprintf(mail, "Date: %s\r\nFrom: weir %s\r\nTo:", date, from);
    for (; to; to = to->next)
        fprintf(mail, " %s%s\r\n", to->data, to->next ? "," : "");
    fprintf(mail,
            "Subject: [weir] %s\r\nMessage-ID: <%lld.%08x%s\r\nAuto-Submitted: auto-generated\r\n"
            "MIME-Version: 1.0\r\nContent-Type: text/plain; charset=utf-8\r\n"
            "Content-Transfer-Encoding: 8bit\r\n\r\n",
            subject, (long long)now, arc4random(), strrchr(from, '@'));
}

static void write_line(FILE *mail, const char *label, const char *text)
{
    char line[900];

    snprintf(line, sizeof(line), "%s%s", label, text ?: "");
    weir_make_printable(line);
    fprintf(mail, "%s\r\n", line);
}

static void write_body(FILE *mail, const struct weir_action_job *job)
{
    const json_t *lines = json_object_get(job->event, "lines"), *line;
    char summary[WEIR_SUMMARY_SIZE];
    size_t i;

    write_line(mail, "", weir_job_summary(job, summary));
    write_line(mail, "Ports: ", weir_job_text(job->event, "ports", "all"));
    if (!json_array_size(lines)) {
        write_line(mail, "Reason: ", weir_job_text(job->event, "reason", "none was given"));
        return;
    }
    fprintf(mail, "Failures: %lld\r\n\r\nThe lines that led to the ban:\r\n",
            json_integer_value(json_object_get(job->event, "failures")));
    json_array_foreach (lines, i, line)
        write_line(mail, "  ", json_string_value(line));
}

static int submit(const struct weir_action_job *job, const char *from, struct curl_slist *to,
                  FILE *mail)
{
    CURL *curl = weir_http_open(job->url ?: LOCAL_SERVER, "smtp,smtps",
                                weir_job_text(job->setup, "ca-file", NULL),
                                json_integer_value(json_object_get(job->setup, "timeout")));
    struct weir_error error;
    long status = 0;

    weir_curl.easy_setopt(curl, CURLOPT_MAIL_FROM, from);
    weir_curl.easy_setopt(curl, CURLOPT_MAIL_RCPT, to);
    weir_curl.easy_setopt(curl, CURLOPT_UPLOAD, 1L);
    weir_curl.easy_setopt(curl, CURLOPT_READDATA, mail);
    if (job->secret) {
        weir_curl.easy_setopt(curl, CURLOPT_USE_SSL, (long)CURLUSESSL_ALL);
        weir_curl.easy_setopt(curl, CURLOPT_USERNAME, weir_job_text(job->setup, "login", ""));
        weir_curl.easy_setopt(curl, CURLOPT_PASSWORD, job->secret);
    }

    int result = weir_http_perform(curl, &status, &error);

    weir_curl.easy_cleanup(curl);
    if (result >= 0)
        return 0;
    weir_log(WEIR_LOG_WARNING, "%s", error.text);
    return status >= 500 ? WEIR_ACTION_REFUSED : EXIT_FAILURE;
}

int weir_recipe_mail(const struct weir_action_job *job)
{
    char from[MAILBOX_SIZE], mailbox[MAILBOX_SIZE], text[32768];
    WEIR_FCLOSE FILE *mail = fmemopen(text, sizeof(text), "w+");
    struct curl_slist *to = NULL;
    const json_t *name;
    size_t i;

    if (!mail)
        return EXIT_FAILURE;
    mailbox_of(weir_job_text(job->setup, "from", "weir"),
               weir_job_text(job->event, "host", "localhost"), from);
    json_array_foreach (json_object_get(job->setup, "to"), i, name)
        to = weir_curl.slist_append(to, mailbox_of(json_string_value(name), "localhost", mailbox));
    write_headers(mail, job, from, to);
    write_body(mail, job);

    int status = fseek(mail, 0, SEEK_SET) < 0 ? EXIT_FAILURE : submit(job, from, to, mail);

    weir_curl.slist_free_all(to);
    return status;
}

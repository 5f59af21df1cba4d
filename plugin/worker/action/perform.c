// SPDX-License-Identifier: GPL-2.0-only
#include "worker/action/perform.h"

#include "core/http/http.h"
#include "core/log.h"
#include "worker/action/recipe.h"

#include <ctype.h>
#include <grp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define SECRET_MAX 4096
#define BOM "\xef\xbb\xbf"
#define SEARCH_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* The first line, without the blanks around it. */
static int read_secret(const json_t *setup, const char *key, char **secret,
                       struct weir_error *error)
{
    const char *path = weir_job_text(setup, key, NULL);
    WEIR_FCLOSE FILE *file = path ? fopen(path, "re") : NULL;
    char line[SECRET_MAX + 1] = "", *start = line;

    if (!path)
        return 0;
    if (!file || (!fgets(line, sizeof(line), file) && ferror(file)))
        return weir_fail_errno(error, "%s %s", key, path);

    size_t size = strlen(line);
    bool sound = size < SECRET_MAX;

    while (size && isspace((unsigned char)line[size - 1]))
        line[--size] = '\0';
    start += strncmp(line, BOM, strlen(BOM)) != 0 ? 0 : strlen(BOM);
    start += strspn(start, " \t");
    for (const char *at = start; *at; at++)
        sound &= !iscntrl((unsigned char)*at) && (unsigned char)*at < 0xfe;
    if (!sound || !*start)
        return weir_fail(error, EINVAL, "%s %s must begin with a line of UTF-8, of under %d bytes",
                         key, path, SECRET_MAX);
    return (*secret = strdup(start)) ? 0 : weir_fail(error, ENOMEM, "out of memory");
}

static int become_user(const json_t *setup, struct weir_error *error)
{
    const char *user = weir_job_text(setup, "user", "nobody");
    uid_t uid = json_integer_value(json_object_get(setup, "uid"));
    gid_t gid = json_integer_value(json_object_get(setup, "gid"));

    if (!geteuid() &&
        (initgroups(user, gid) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0))
        return weir_fail_errno(error, "cannot become the user %s", user);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || chdir("/") < 0)
        return weir_fail_errno(error, "cannot prepare the action's process");
    return 0;
}

/* Of the daemon's variables, such as systemd's, a command gets only these. */
static void set_environment(const struct weir_action_job *job)
{
    static const char *const kept[] = {"TZ", "LANG", "http_proxy", "https_proxy", "no_proxy"};
    json_auto_t *variables = json_pack("{s:s, s:s, s:s, s:s, s:s, s:s}", "PATH", SEARCH_PATH,
                                       "HOME", weir_job_text(job->setup, "home", "/"), "USER",
                                       weir_job_text(job->setup, "user", ""), "WEIR_EVENT",
                                       weir_job_text(job->event, "event", ""), "WEIR_ADDRESS",
                                       weir_job_text(job->event, "address", ""), "WEIR_JAIL",
                                       weir_job_text(job->event, "jail", ""));
    const char *name;
    json_t *value;

    for (size_t i = 0; i < WEIR_COUNT(kept); i++)
        json_object_set_new(variables, kept[i], json_string(getenv(kept[i])));
    clearenv();
    json_object_foreach (variables, name, value)
        setenv(name, json_string_value(value), true);
    if (job->secret)
        setenv("WEIR_SECRET", job->secret, true);
}

static int run_command(const struct weir_action_job *job)
{
    const json_t *command = json_object_get(job->setup, "command");
    WEIR_FREE char **words = (char **)calloc(json_array_size(command) + 1, sizeof(*words));
    WEIR_FREE char *text = json_dumps(job->event, JSON_COMPACT);
    int input = memfd_create("weir-event", MFD_CLOEXEC);

    for (size_t i = 0; words && i < json_array_size(command); i++)
        words[i] = (char *)json_string_value(json_array_get(command, i));
    if (!words || !words[0] || !text || input < 0 || dprintf(input, "%s\n", text) < 0 ||
        lseek(input, 0, SEEK_SET) < 0 || dup2(input, STDIN_FILENO) < 0) {
        weir_log(WEIR_LOG_WARNING, "cannot prepare the command: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    set_environment(job);
    execvp(words[0], words);
    weir_log(WEIR_LOG_WARNING, "the user %s cannot run %s: %s",
             weir_job_text(job->setup, "user", ""), words[0], strerror(errno));
    return EXIT_FAILURE;
}

static int follow_recipe(const struct weir_action_job *job)
{
    static const struct {
        const char *name;
        weir_recipe *follow;
    } recipes[] = {
        {"command", run_command},
        {"webhook", weir_recipe_webhook},
        {"chat", weir_recipe_chat},
        {"mail", weir_recipe_mail},
        {"abuseipdb", weir_recipe_abuseipdb},
        {"cloudflare", weir_recipe_cloudflare},
    };

    for (size_t i = 0; weir_job_text(job->event, "address", NULL) && i < WEIR_COUNT(recipes); i++) {
        if (!strcmp(recipes[i].name, weir_job_text(job->setup, "recipe", "")))
            return recipes[i].follow(job);
    }
    weir_log(WEIR_LOG_WARNING, "the job is malformed");
    return WEIR_ACTION_REFUSED;
}

/* libcurl would take a URL without a scheme for http://, and send its secret in the clear. */
static int check_url(const json_t *setup, const char *url, struct weir_error *error)
{
    const char *scheme = weir_action_scheme(weir_job_text(setup, "recipe", ""));

    return !url || weir_action_is_url(url, scheme)
               ? 0
               : weir_fail(error, EINVAL,
                           "url-file %s must hold a URL that begins with %s:// or %ss://",
                           weir_job_text(setup, "url-file", ""), scheme, scheme);
}

int weir_action_perform(json_t *whole)
{
    const json_t *setup = json_object_get(whole, "setup"), *event = json_object_get(whole, "event");
    WEIR_FREE char *secret = NULL, *url = NULL;
    struct weir_error error;

    if (read_secret(setup, "secret-file", &secret, &error) < 0 ||
        read_secret(setup, "url-file", &url, &error) < 0 || check_url(setup, url, &error) < 0 ||
        (!json_object_get(setup, "command") && weir_http_load(&error) < 0) ||
        become_user(setup, &error) < 0) {
        weir_log(WEIR_LOG_WARNING, "%s", error.text);
        return EXIT_FAILURE;
    }
    return follow_recipe(&(struct weir_action_job){
        .setup = setup,
        .event = event,
        .url = weir_job_text(setup, "url", url),
        .secret = secret,
        .url_is_secret = url,
        .is_ban = !strcmp(weir_job_text(event, "event", ""), "ban"),
    });
}

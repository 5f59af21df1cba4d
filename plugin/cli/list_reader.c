// SPDX-License-Identifier: GPL-2.0-only
#include "cli/list_reader.h"

#include "core/http/http.h"
#include "core/log.h"
#include "parts/ban/blocklist.h"
#include "parts/jail/child.h"
#include "worker/confine.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

/* A URL may hold a key, so it is not among the arguments, which any user can see. */
#define URL_VARIABLE "WEIR_LIST_URL"
#define CA_VARIABLE "WEIR_LIST_CA_FILE"
#define BYTES_MAX (256 << 20)
#define PREFIXES_MAX (1 << 25)
#define CONNECT_SECONDS 30L
#define DOWNLOAD_MS 300000
#define COMPLAINTS_MAX 10

/* What the reader writes, before the prefixes. */
struct list_summary {
    uint32_t count, faults;
    struct weir_error error; /* empty after a success */
};

struct list_reading {
    const char *name;
    struct weir_prefixes prefixes;
    struct list_summary summary;
};

static size_t take_bytes(const char *bytes, size_t one, size_t size, void *file)
{
    return ftell(file) + size > BYTES_MAX ? 0 : fwrite(bytes, one, size, file);
}

static int download(const char *url, FILE *file, struct weir_error *error)
{
    CURL *curl = weir_http_open(url, "http,https", getenv(CA_VARIABLE), DOWNLOAD_MS);
    struct weir_error why;
    long status = 0;

    weir_curl.easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR,
                          strncmp(url, "https:", 6) ? "http,https" : "https");
    weir_curl.easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    weir_curl.easy_setopt(curl, CURLOPT_MAXREDIRS, 5L);
    weir_curl.easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "gzip");
    weir_curl.easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    weir_curl.easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_bytes);
    weir_curl.easy_setopt(curl, CURLOPT_WRITEDATA, file);

    int result = weir_http_perform(curl, &status, &why);

    weir_curl.easy_cleanup(curl);
    if (result < 0)
        return weir_fail(error, EIO, "the download failed: %s",
                         ftell(file) + CURL_MAX_WRITE_SIZE > BYTES_MAX ? "it is larger than 256 MB"
                                                                       : why.text);
    if (status != 200)
        return weir_fail(error, EIO, "the server answered with status %ld", status);
    return fseek(file, 0, SEEK_SET) ? weir_fail_errno(error, "the download") : 0;
}

static int take_prefix(size_t line, const struct weir_ban *ban, void *data,
                       struct weir_error *error)
{
    struct list_reading *reading = data;

    if (reading->prefixes.count == PREFIXES_MAX)
        return weir_fail(error, E2BIG, "it has more than %d prefixes", PREFIXES_MAX);
    return WEIR_PUSH(reading->prefixes, ban->prefix) ? 0
                                                     : weir_fail(error, ENOMEM, "out of memory");
}

static void complain(size_t line, const char *why, void *data)
{
    struct list_reading *reading = data;

    if (reading->summary.faults++ < COMPLAINTS_MAX)
        weir_log(WEIR_LOG_WARNING, "list %s: line %zu: %s", reading->name, line, why);
}

static int read_confined(struct list_reading *reading, struct weir_error *error)
{
    const struct weir_blocklist_reader reader = {&(struct weir_ban){.jail = ""}, take_prefix,
                                                 complain, reading};
    const char *url = getenv(URL_VARIABLE);
    json_auto_t *identity =
        weir_identity_find(&(struct weir_jails){0}, &(struct weir_sources){0}, error);
    WEIR_FCLOSE FILE *body = url ? fdopen(memfd_create("weir-list", 0), "w+") : NULL;
    int result = identity ? weir_confine_user(identity, error) : -EINVAL;

    if (!result && url)
        result = weir_http_load(error);
    if (!result && url)
        result = body ? download(url, body, error) : weir_fail_errno(error, "the download");
    if (!result)
        result = weir_confine_calls(error);
    return result < 0 ? result
                      : weir_blocklist_read(&reader, body ? body : stdin, "its text", error);
}

int weir_command_list_reader(const char *config, int argc, char **argv)
{
    struct list_reading reading = {.name = argv[argc - 1]};
    struct list_summary *summary = &reading.summary;
    struct weir_error error;

    if (read_confined(&reading, &error) < 0)
        snprintf(summary->error.text, sizeof(summary->error.text), "%s", error.text);
    else
        summary->count = reading.prefixes.count;
    fwrite(summary, sizeof(*summary), 1, stdout);
    if (summary->count)
        fwrite(reading.prefixes.items, sizeof(struct weir_prefix), summary->count, stdout);
    /* A confined process cannot do what the libraries and sanitizers do at exit. */
    _exit(fflush(stdout) ? WEIR_EXIT_FAILED : WEIR_EXIT_DONE);
}

static char *variable(const char *name, const char *value)
{
    char *text;

    return value && asprintf(&text, "%s=%s", name, value) >= 0 ? text : NULL;
}

/* Of the environment, the reader gets only the proxies. */
static int spawn_reader(pid_t *pid, const struct weir_list_settings *list, int input, int output)
{
    static const char *const kept[] = {"http_proxy=", "https_proxy=", "no_proxy="};
    const char *words[] = {"weir", "list-reader", list->name, NULL};
    char *environment[2 * WEIR_COUNT(kept) + 3] = {0};
    WEIR_FREE char *url = variable(URL_VARIABLE, list->url);
    WEIR_FREE char *ca_file = variable(CA_VARIABLE, list->ca_file);
    posix_spawn_file_actions_t actions;
    size_t count = 0;

    if ((list->url && !url) || (list->ca_file && !ca_file))
        return ENOMEM;
    for (char **at = environ; *at && count < 2 * WEIR_COUNT(kept); at++) {
        for (size_t i = 0; i < WEIR_COUNT(kept); i++) {
            if (!strncasecmp(*at, kept[i], strlen(kept[i])))
                environment[count++] = *at;
        }
    }
    environment[count] = url;
    environment[count + 1] = ca_file;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawn_file_actions_addchdir_np(&actions, "/");

    int code =
        posix_spawn(pid, "/proc/self/exe", &actions, NULL, (char *const *)words, environment);

    posix_spawn_file_actions_destroy(&actions);
    return code;
}

int weir_list_take_answer(FILE *answer, struct weir_prefix_set *set, struct weir_error *error)
{
    static const char broken[] = "its reader ended without a result";
    struct list_summary summary;

    if (fread(&summary, sizeof(summary), 1, answer) != 1 || summary.count > PREFIXES_MAX)
        return weir_fail(error, EIO, broken);
    summary.error.text[sizeof(summary.error.text) - 1] = '\0';
    weir_make_printable(summary.error.text);
    if (*summary.error.text)
        return weir_fail(error, EIO, "%s", summary.error.text);
    if (summary.faults > summary.count)
        return weir_fail(error, EINVAL, "most of it is no block list: %u lines are wrong",
                         summary.faults);
    if (!WEIR_RESERVE(set->list, summary.count + (size_t)1))
        return weir_fail(error, ENOMEM, "out of memory");
    set->list.count = fread(set->list.items, sizeof(*set->list.items), summary.count, answer);
    if (set->list.count < summary.count)
        return weir_fail(error, EIO, broken);
    for (size_t i = 0; i < set->list.count; i++) {
        unsigned int length = set->list.items[i].length;

        set->list.items[i].length = 128;
        weir_prefix_cut(&set->list.items[i], length);
    }
    weir_prefix_set_sort(set);
    return (int)summary.faults;
}

int weir_list_fetch(const struct weir_list_settings *list, struct weir_prefix_set *set,
                    struct weir_error *error)
{
    const char *url = list->url, *path = list->file;
    bool piped = !url && !strcmp(path, "-");
    WEIR_CLOSE int input =
        piped ? dup(STDIN_FILENO) : open(url ? "/dev/null" : path, O_RDONLY | O_CLOEXEC);
    int ends[2];
    pid_t pid = 0;

    if (input < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return weir_fail_errno(error, "%s", url ? "its reader" : path);

    WEIR_FCLOSE FILE *answer = fdopen(ends[0], "r");
    int code = answer ? spawn_reader(&pid, list, input, ends[1]) : ENOMEM;

    close(ends[1]);
    if (code)
        return weir_fail(error, code, "cannot start its reader: %s", strerror(code));

    int result = weir_list_take_answer(answer, set, error);

    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return result;
}

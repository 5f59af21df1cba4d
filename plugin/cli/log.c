// SPDX-License-Identifier: GPL-2.0-only
#include "core/log.h"
#include "cli/cli.h"
#include "core/text.h"
#include "libweirlog/weirlog.h"
#include "parts/jail/sources/log_settings.h"
#include "parts/jail/sources/weirlog.h"
#include "sources/lines.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#define DEFAULT_TIMEOUT_MS 5000
#define SIGNAL_CHECK_MS 250

static const char send_help[] =
    "Usage: weir log send [-c FILE] [OPTION...] [MESSAGE...]\n\n"
    "Sends each MESSAGE, or else each line of standard input, to the jails and to any other "
    "reader\n"
    "of the channel. Fails if a message was lost.\n\n"
    "  -c FILE          the weir.yaml or suricata.yaml that names run-dir\n"
    "  --channel DIR    another channel than run-dir/log\n"
    "  --shared-memory  use shared memory, not the socket\n"
    "  --wait           wait for a slow reader, so that it misses nothing\n"
    "  --timeout TIME   how long to wait at the end for readers to take it all (5s)\n";

static const char tail_help[] =
    "Usage: weir log tail [-c FILE] [OPTION...]\n\n"
    "Joins the channel as one more reader, and prints the messages that come.\n\n"
    "  -c FILE          the weir.yaml or suricata.yaml that names run-dir\n"
    "  --channel DIR    another channel than run-dir/log\n"
    "  --name NAME      a reader that returns under its name within 10s misses nothing\n"
    "  --writers GROUP  who may write, besides root and this user (weir.log.writers)\n"
    "  --count N        end after N messages\n"
    "  --json           print an object for each message, and for each loss\n";

struct request {
    const char *config, *name, *writers;
    char channel[PATH_MAX + sizeof(WEIR_CHANNEL_FOLDER)];
    gid_t group;
    int64_t timeout_ms, count;
    bool json;
};

static volatile sig_atomic_t interrupted;

static int read_channel(void *request, char *folder, struct weir_error *error)
{
    char *channel = ((struct request *)request)->channel;

    return *folder && snprintf(channel, PATH_MAX, "%s", folder) < PATH_MAX ? 0 : -EINVAL;
}

static int read_timeout(void *request, char *text, struct weir_error *error)
{
    int64_t *timeout = &((struct request *)request)->timeout_ms;

    return weir_parse_duration(text, timeout) && *timeout <= INT_MAX ? 0 : -EINVAL;
}

/* The settings are needed, and so must be readable, only if no channel is given. */
static int locate(struct request *request, bool reading)
{
    WEIR_SETTINGS(settings);
    struct weir_error error;

    request->group = WEIRLOG_NO_GROUP;
    if (!request->channel[0]) {
        if (weir_cli_settings(&settings, request->config) < 0)
            return WEIR_EXIT_FAILED;
        snprintf(request->channel, sizeof(request->channel), "%s/" WEIR_CHANNEL_FOLDER,
                 settings.run_dir);
    }
    if (request->writers && !weir_parse_group(request->writers, &request->group)) {
        weir_log(WEIR_LOG_WARNING, "there is no group \"%s\"", request->writers);
        return WEIR_EXIT_USAGE;
    }
    if (reading && !request->writers &&
        weir_shared_group(weir_node_get(weir_node_get(settings.tree, "log"), "writers"),
                          &request->group, &error) < 0)
        return weir_cli_fail(&error);
    return WEIR_EXIT_DONE;
}

static int send_input(struct weirlog *log)
{
    static char buffer[WEIR_LINE_BUFFER];
    struct weir_line_splitter splitter = {buffer, buffer, false, false};

    while (!splitter.last) {
        size_t kept = splitter.end - splitter.at;
        struct weir_line line;
        ssize_t size;

        memmove(buffer, splitter.at, kept);
        size = read(STDIN_FILENO, buffer + kept, sizeof(buffer) - kept);
        if (size < 0)
            return -errno;
        splitter =
            (struct weir_line_splitter){buffer, buffer + kept + size, splitter.skipping, size == 0};
        while (weir_next_line(&splitter, &line))
            weirlog_write(log, line.text, line.length);
    }
    return 0;
}

static const char *explain_flush(int result)
{
    switch (-result) {
    case ETIMEDOUT:
        return "a reader has not taken all messages in time";
    case ENOENT:
    case ENOTCONN:
    case ECONNREFUSED:
        return "no reader listens; is weir running, with a jail that has \"weirlog: yes\"?";
    case EACCES:
        return "this user may not write there; see weir.log.writers";
    case ECONNRESET:
        return "the reader has left, or does not let this user write";
    case EPERM:
        return "the reader there runs as a user who may not read; see weir.log.readers";
    default:
        return strerror(-result);
    }
}

static int finish_sending(struct weirlog *log, const struct request *request)
{
    int result = weirlog_flush(log, (int)request->timeout_ms);
    uint64_t lost = weirlog_lost(log);

    if (result < 0)
        weir_log(WEIR_LOG_WARNING, "%s: %s", request->channel, explain_flush(result));
    if (lost > 0)
        weir_log(WEIR_LOG_WARNING,
                 "messages lost: %" PRIu64 " (longer than %d bytes, or a reader was slow or away)",
                 lost, WEIRLOG_MAX_MESSAGE);
    return result < 0 || lost > 0 ? WEIR_EXIT_FAILED : WEIR_EXIT_DONE;
}

static int command_send(const char *config, int argc, char **argv)
{
    struct request request = {.config = config, .timeout_ms = DEFAULT_TIMEOUT_MS};
    bool shared = false, wait = false;
    const struct weir_option options[] = {
        {"channel", .read = read_channel},
        {"shared-memory", .flag = &shared},
        {"wait", .flag = &wait},
        {"timeout", .read = read_timeout},
        {0},
    };
    const struct weir_syntax syntax = {send_help, options, NULL, &request, WEIR_OPERANDS};
    struct weirlog *log;
    int result, status = weir_cli_parse(&syntax, &request.config, argc, argv);

    if (status >= 0)
        return status;
    if ((status = locate(&request, false)))
        return status;
    result = weirlog_open(&log, request.channel,
                          (shared ? WEIRLOG_SHARED_MEMORY : 0) | (wait ? WEIRLOG_WAIT : 0), 0);
    for (int i = optind; result == 0 && i < argc; i++)
        weirlog_write(log, argv[i], strlen(argv[i]));
    if (result == 0 && optind == argc)
        result = send_input(log);
    if (result < 0)
        weir_log(WEIR_LOG_WARNING, "cannot send the input: %s", strerror(-result));
    status = result < 0 ? WEIR_EXIT_FAILED : finish_sending(log, &request);
    weirlog_close(log);
    return status;
}

static void print_message(const struct weirlog_message *message, bool json)
{
    static char text[WEIRLOG_MAX_MESSAGE + 1];
    size_t length = message->length;

    if (json) {
        json_auto_t *object =
            json_pack("{sosIsI}", "message", weir_json_bytes(message->text, length), "pid",
                      (json_int_t)message->pid, "uid", (json_int_t)message->uid);

        weir_print_json(object);
        return;
    }
    length -= length > 0 && message->text[length - 1] == '\n';
    for (size_t i = 0; i < length; i++)
        text[i] = (char)(message->text[i] ? message->text[i] : '\x01');
    text[length] = '\0';
    weir_make_printable(text);
    puts(text);
}

static void print_loss(uint64_t count, bool json)
{
    if (json)
        printf("{\"lost\":%" PRIu64 "}\n", count);
    else if (fflush(stdout) == 0)
        weir_log(WEIR_LOG_WARNING, "messages lost: %" PRIu64, count);
}

static int print_messages(struct weirlog_reader *reader, const struct request *request)
{
    const struct weirlog_message *message = NULL;
    uint64_t reported = 0;
    int64_t left = request->count;
    int result = 0;

    /* What the reader has taken is printed before a signal ends it, or it would be lost. */
    while (left > 0 && !ferror(stdout) && (!interrupted || (result > 0 && message->more))) {
        result = weirlog_read(reader, &message, SIGNAL_CHECK_MS);

        uint64_t lost = weirlog_reader_count(reader, WEIRLOG_LOST);

        if (result < 0 && result != -EINTR)
            return result;
        if (lost != reported)
            print_loss(lost - reported, request->json);
        reported = lost;
        if (result > 0) {
            print_message(message, request->json);
            left--;
        }
        if (result <= 0 || !message->more)
            fflush(stdout);
    }
    return fflush(stdout) != 0 || ferror(stdout) ? -errno : 0;
}

static void interrupt(int number)
{
    interrupted = true;
}

static const char *explain_listen(int result)
{
    switch (-result) {
    case EINVAL:
        return "a name has up to 32 letters, digits and hyphens";
    case EADDRINUSE:
        return "a reader has that name already";
    case ENOENT:
        return "there is no such folder; weir makes it when a jail has \"weirlog: yes\"";
    case EACCES:
        return "this user may not read there; see weir.log.readers";
    case EPERM:
        return "this user is not in the writers' group";
    default:
        return strerror(-result);
    }
}

static int command_tail(const char *config, int argc, char **argv)
{
    struct request request = {.config = config, .count = INT64_MAX};
    const struct weir_option options[] = {
        {"channel", .read = read_channel},
        {"name", .text = &request.name},
        {"writers", .text = &request.writers},
        {"count", .number = &request.count, .min = 1, .max = INT64_MAX},
        {"json", .flag = &request.json},
        {0},
    };
    const struct weir_syntax syntax = {tail_help, options, .data = &request};
    const struct sigaction once = {.sa_handler = interrupt, .sa_flags = SA_RESTART | SA_RESETHAND};
    struct weirlog_reader *reader;
    int result = weir_cli_parse(&syntax, &request.config, argc, argv);

    if (result >= 0)
        return result;
    if ((result = locate(&request, true)))
        return result;
    /* Each of these leads to the end below, which removes the socket. */
    sigaction(SIGINT, &once, NULL);
    sigaction(SIGTERM, &once, NULL);
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    result = weirlog_listen(&reader, request.channel, request.name, request.group);
    if (result < 0) {
        weir_log(WEIR_LOG_WARNING, "cannot join %s: %s", request.channel, explain_listen(result));
        return WEIR_EXIT_FAILED;
    }
    result = print_messages(reader, &request);
    weirlog_reader_close(reader);
    if (result == 0 || result == -EPIPE)
        return WEIR_EXIT_DONE;
    weir_log(WEIR_LOG_WARNING, "cannot print the messages: %s", strerror(-result));
    return WEIR_EXIT_FAILED;
}

int weir_command_log(const char *config, int argc, char **argv)
{
    static const struct weir_subcommand table[] = {
        {"send", command_send, "send messages, or the lines of a pipe, to the jails"},
        {"tail", command_tail, "print the messages that programs send through libweirlog"},
    };

    return weir_cli_dispatch(table, WEIR_COUNT(table), config, argc, argv);
}

// SPDX-License-Identifier: GPL-2.0-only
#include "parts/fleet/redis.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <string.h>

#define REPLY_MAX (64 << 20)
/* hiredis makes room for all of an array's items as soon as it has read their number. */
#define ITEMS_MAX (1 << 20)
#define PASSWORD_SIZE 1024

static int fail_openssl(struct weir_error *error, const char *what)
{
    unsigned long code = ERR_peek_error();
    const char *cause =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    int result = weir_fail(error, EIO, "%s: %s", what, cause ? cause : "the connection has ended");

    ERR_clear_error();
    return result;
}

int weir_redis_fd(const struct weir_redis *redis)
{
    return (int)BIO_get_fd(redis->bio, NULL);
}

struct weir_prefix weir_redis_address(const struct weir_redis *redis)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } peer = {.v6 = {0}};
    socklen_t size = sizeof(peer);

    getpeername(weir_redis_fd(redis), &peer.any, &size);
    return peer.any.sa_family == AF_INET ? weir_prefix_of(AF_INET, &peer.v4.sin_addr)
                                         : weir_prefix_of(AF_INET6, &peer.v6.sin6_addr);
}

/* Waits until an unfinished OpenSSL operation can go on. */
static int await(const struct weir_redis *redis, const char *what, struct weir_error *error)
{
    struct pollfd fds[] = {
        {.fd = weir_redis_fd(redis), .events = BIO_should_read(redis->bio) ? POLLIN : POLLOUT},
        {.fd = redis->stop_fd, .events = POLLIN},
    };

    if (!BIO_should_retry(redis->bio))
        return fail_openssl(error, what);
    if (TEMP_FAILURE_RETRY(poll(fds, WEIR_COUNT(fds), WEIR_REDIS_TIMEOUT_MS)) <= 0)
        return weir_fail(error, ETIMEDOUT, "%s: no answer", what);
    return fds[1].revents ? weir_fail(error, ECANCELED, "stopping") : 0;
}

static int connect_bio(struct weir_redis *redis, const char *what, struct weir_error *error)
{
    int result = 0;

    while (!result && BIO_do_connect(redis->bio) <= 0)
        result = await(redis, what, error);
    return result;
}

static int load_keys(SSL_CTX *context, const struct weir_fleet_settings *settings,
                     struct weir_error *error)
{
    const char *key_file = settings->key_file ? settings->key_file : settings->cert_file;

    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    /* Or an encrypted key would ask for its pass phrase on the terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");
    if (!settings->ca_file)
        SSL_CTX_set_default_verify_paths(context);
    else if (SSL_CTX_load_verify_file(context, settings->ca_file) != 1)
        return fail_openssl(error, settings->ca_file);
    if (settings->cert_file &&
        SSL_CTX_use_certificate_chain_file(context, settings->cert_file) != 1)
        return fail_openssl(error, settings->cert_file);
    if (key_file && SSL_CTX_use_PrivateKey_file(context, key_file, SSL_FILETYPE_PEM) != 1)
        return fail_openssl(error, key_file);
    return 0;
}

static int start_tls(struct weir_redis *redis, const struct weir_fleet_settings *settings,
                     struct weir_error *error)
{
    const char *host = BIO_get_conn_hostname(redis->bio);
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    int result = context ? load_keys(context, settings, error) : fail_openssl(error, "TLS");
    BIO *layer = result ? NULL : BIO_new_ssl(context, true);
    SSL *tls = NULL;

    SSL_CTX_free(context);
    if (!layer)
        return result ? result : fail_openssl(error, "TLS");
    redis->bio = BIO_push(layer, redis->bio);
    BIO_get_ssl(layer, &tls);
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host) != 1 &&
        (SSL_set1_host(tls, host) != 1 || SSL_set_tlsext_host_name(tls, host) != 1))
        return fail_openssl(error, "TLS");
    ERR_clear_error();
    result = connect_bio(redis, "TLS", error);
    if (SSL_get_verify_result(tls) != X509_V_OK)
        return weir_fail(error, EACCES, "its certificate is not trusted: %s",
                         X509_verify_cert_error_string(SSL_get_verify_result(tls)));
    return result;
}

/* The file is read for each connection, so a new password needs no reload. */
static int log_in(struct weir_redis *redis, const struct weir_fleet_settings *settings,
                  struct weir_error *error)
{
    WEIR_FCLOSE FILE *file = fopen(settings->password_file, "re");
    WEIR_REPLY *reply = NULL;
    char line[PASSWORD_SIZE] = "";

    if (!file || (!fgets(line, sizeof(line), file) && ferror(file)))
        return weir_fail_errno(error, "%s", settings->password_file);
    line[strcspn(line, "\r\n")] = '\0';

    const char *password = line + (strncmp(line, "\xef\xbb\xbf", 3) ? 0 : 3);
    int result = weir_redis_call(redis,
                                 settings->user ? WEIR_WORDS("AUTH", settings->user, password)
                                                : WEIR_WORDS("AUTH", password),
                                 &reply, error);

    explicit_bzero(line, sizeof(line));
    /* Some of Redis's errors quote the command. */
    if (result == -EREMOTEIO)
        return weir_fail(error, EACCES, "it refuses the user or the password");
    return result;
}

#if HIREDIS_MAJOR >= 1
static void limit_items(redisReader *reader)
{
    reader->maxelements = ITEMS_MAX;
}
#else
static void *create_array(const redisReadTask *task, int count)
{
    const redisReplyObjectFunctions *usual = task->privdata;

    return count > ITEMS_MAX ? NULL : usual->createArray(task, count);
}

static void limit_items(redisReader *reader)
{
    static redisReplyObjectFunctions limited;

    limited = *reader->fn;
    limited.createArray = create_array;
    reader->privdata = reader->fn;
    reader->fn = &limited;
}
#endif

redisReader *weir_redis_reader(void)
{
    redisReader *reader = redisReaderCreate();

    if (reader)
        limit_items(reader);
    return reader;
}

int weir_redis_open(struct weir_redis *redis, const struct weir_fleet_settings *settings,
                    int stop_fd, struct weir_error *error)
{
    *redis = (struct weir_redis){BIO_new(BIO_s_connect()), weir_redis_reader(), stop_fd, 0};
    if (!redis->bio || !redis->reader)
        return weir_fail(error, ENOMEM, "out of memory");
    BIO_set_conn_port(redis->bio, "6379");
    BIO_set_conn_mode(redis->bio, BIO_SOCK_NONBLOCK | BIO_SOCK_NODELAY);
    if (BIO_set_conn_hostname(redis->bio, settings->redis) != 1)
        return fail_openssl(error, "its address");

    int result = connect_bio(redis, "cannot connect", error);

    if (!result)
        fcntl(weir_redis_fd(redis), F_SETFD, FD_CLOEXEC);
    if (!result && settings->tls)
        result = start_tls(redis, settings, error);
    return result < 0 || !settings->password_file ? result : log_in(redis, settings, error);
}

void weir_redis_close(struct weir_redis *redis)
{
    BIO_free_all(redis->bio);
    if (redis->reader)
        redisReaderFree(redis->reader);
    ERR_clear_error();
    *redis = (struct weir_redis){0};
}

int weir_redis_send(struct weir_redis *redis, const char *const *words, struct weir_error *error)
{
    char *command = NULL;
    int count = 0, result = 0;

    while (words[count])
        count++;

    long long size = redisFormatCommandArgv(&command, count, (const char **)words, NULL);

    if (size < 0)
        return weir_fail(error, ENOMEM, "out of memory");
    for (long long at = 0; !result && at < size;) {
        int sent = BIO_write(redis->bio, command + at, (int)(size - at));

        at += WEIR_MAX(sent, 0);
        result = sent > 0 ? 0 : await(redis, "sending", error);
    }
    explicit_bzero(command, size);
    redisFreeCommand(command);
    return result;
}

int weir_redis_take(struct weir_redis *redis, redisReply **reply, struct weir_error *error)
{
    char buffer[65536];

    for (*reply = NULL; !*reply;) {
        int size = BIO_read(redis->bio, buffer, sizeof(buffer));

        if (size <= 0)
            return BIO_should_retry(redis->bio) ? 0 : fail_openssl(error, "receiving");
        if ((redis->taken += size) > REPLY_MAX)
            return weir_fail(error, EMSGSIZE, "a reply is longer than 64 MB");
        if (redisReaderFeed(redis->reader, buffer, size) != REDIS_OK ||
            redisReaderGetReply(redis->reader, (void **)reply) != REDIS_OK)
            return weir_fail(error, EPROTO, "%s",
                             redis->reader->err == REDIS_ERR_OOM ? "a reply is too large"
                                                                 : redis->reader->errstr);
    }
    redis->taken = 0;
    return (*reply)->type == REDIS_REPLY_ERROR ? weir_fail(error, EREMOTEIO, "%s", (*reply)->str)
                                               : 0;
}

int weir_redis_call(struct weir_redis *redis, const char *const *words, redisReply **reply,
                    struct weir_error *error)
{
    int result = weir_redis_send(redis, words, error);

    while (!result && !(result = weir_redis_take(redis, reply, error)) && !*reply)
        result = await(redis, words[0], error);
    return result;
}

size_t weir_reply_count(const redisReply *reply)
{
    return reply && reply->type == REDIS_REPLY_ARRAY ? reply->elements : 0;
}

const redisReply *weir_reply_item(const redisReply *reply, size_t index)
{
    return index < weir_reply_count(reply) ? reply->element[index] : NULL;
}

const char *weir_reply_text(const redisReply *reply)
{
    return reply && reply->type == REDIS_REPLY_STRING ? reply->str : "";
}

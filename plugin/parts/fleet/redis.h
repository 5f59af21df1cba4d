/* SPDX-License-Identifier: GPL-2.0-only */
/* A connection to Redis. hiredis speaks the protocol and OpenSSL carries it, since the hiredis of
 * Debian 12 has no TLS. Every wait ends after a few seconds, or as soon as stop_fd is readable. */
#pragma once

#include "core/address.h"
#include "parts/fleet/settings.h"

#include <hiredis/hiredis.h>
#include <openssl/bio.h>

#define WEIR_REDIS_TIMEOUT_MS 4000

struct weir_redis {
    BIO *bio;
    redisReader *reader;
    int stop_fd;
    size_t taken; /* bytes of the reply that is coming in */
};

static inline void weir_cleanup_reply(redisReply *const *reply)
{
    freeReplyObject(*reply);
}

#define WEIR_REPLY __attribute__((cleanup(weir_cleanup_reply))) redisReply

/* Refuses arrays that are longer than any real reply. NULL if memory ran out. */
redisReader *weir_redis_reader(void);

/* Connects and logs in. Close it after a failure too. */
int weir_redis_open(struct weir_redis *redis, const struct weir_fleet_settings *settings,
                    int stop_fd, struct weir_error *error);
void weir_redis_close(struct weir_redis *redis);
int weir_redis_fd(const struct weir_redis *redis);
struct weir_prefix weir_redis_address(const struct weir_redis *redis);

/* words ends with NULL. */
int weir_redis_send(struct weir_redis *redis, const char *const *words, struct weir_error *error);

/* Leaves reply NULL if none is whole yet. An error from Redis is a failure. */
int weir_redis_take(struct weir_redis *redis, redisReply **reply, struct weir_error *error);

/* Sends, and waits for the reply. */
int weir_redis_call(struct weir_redis *redis, const char *const *words, redisReply **reply,
                    struct weir_error *error);

#define WEIR_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* These take NULL and replies of any other type as empty. */
size_t weir_reply_count(const redisReply *reply);
const redisReply *weir_reply_item(const redisReply *reply, size_t index);
const char *weir_reply_text(const redisReply *reply);

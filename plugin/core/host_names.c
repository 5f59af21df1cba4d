// SPDX-License-Identifier: GPL-2.0-only
#include "core/host_names.h"

#include "core/address.h"
#include "core/log.h"
#include "core/state_file.h"

#include <netdb.h>
#include <netinet/in.h>
#include <string.h>
#include <time.h>

#define ADDRESSES_MAX 256

static json_t *list_addresses(const struct addrinfo *found)
{
    json_t *addresses = json_array();
    char text[WEIR_PREFIX_SIZE];

    for (; found && json_array_size(addresses) < ADDRESSES_MAX; found = found->ai_next) {
        const void *address = found->ai_addr;
        struct weir_prefix prefix =
            found->ai_family == AF_INET
                ? weir_prefix_of(AF_INET, &((const struct sockaddr_in *)address)->sin_addr)
                : weir_prefix_of(AF_INET6, &((const struct sockaddr_in6 *)address)->sin6_addr);

        json_array_append_new(addresses, json_string(weir_prefix_text(&prefix, text)));
    }
    return addresses;
}

static json_t *resolve(const char *name, const json_t *before)
{
    struct addrinfo *found = NULL;
    WEIR_FREE char *bare = strndup(name, strlen(name) - (name[strlen(name) - 1] == '.'));
    int code = getaddrinfo(bare, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    /* The address of a name that is gone may be a stranger's by now. */
    bool answered = !code || code == EAI_NONAME || code == EAI_NODATA;
    json_t *kept = answered ? NULL : json_object_get(before, "addresses");
    json_t *addresses = kept ? json_incref(kept) : list_addresses(found);

    if (found)
        freeaddrinfo(found);
    if (code && !json_object_get(before, "error"))
        weir_log(WEIR_LOG_WARNING, "cannot resolve %s: %s%s", name, gai_strerror(code),
                 json_array_size(addresses) ? "; its last addresses stay" : "");
    return json_pack("{s:o, s:I, s:s*}", "addresses", addresses, "tried", (json_int_t)time(NULL),
                     "error", code ? gai_strerror(code) : NULL);
}

int weir_resolve_names(const char *state_dir, json_t *names, bool only_new,
                       struct weir_error *error)
{
    json_auto_t *known =
        json_object_size(names) ? weir_cache_read(state_dir, WEIR_NAMES_FILE) : NULL;
    json_auto_t *fresh = json_object();
    int failed = 0;

    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at)) {
        const char *name = json_object_iter_key(at);
        const json_t *before = json_object_get(known, name);

        if (before && only_new)
            continue;
        json_object_set_new(fresh, name, resolve(name, before));
        failed += json_object_get(json_object_get(fresh, name), "error") != NULL;
    }

    int result =
        json_object_size(fresh) ? weir_cache_update(state_dir, WEIR_NAMES_FILE, fresh, error) : 0;

    return result < 0 ? result : failed;
}

/* SPDX-License-Identifier: GPL-2.0-only */
/* What all uses of libcurl share. This folder is not linked into weir.so. */
#pragma once

#include "core/util.h"

#include <curl/curl.h>

#define WEIR_CURL_CALLS(each)                                                                      \
    each(easy_init) each(easy_setopt) each(easy_perform) each(easy_getinfo) each(easy_strerror)    \
        each(easy_cleanup) each(easy_escape) each(slist_append) each(slist_free_all) each(free)

/* libcurl brings some thirty libraries, which would double each command's time to start. So it is
 * not linked, and these calls work only after weir_http_load(). */
extern struct weir_curl {
#define WEIR_CURL_MEMBER(name) typeof(curl_##name) *(name);
    WEIR_CURL_CALLS(WEIR_CURL_MEMBER)
} weir_curl;

int weir_http_load(struct weir_error *error);

/* A handle for one URL, to which the caller adds its own options. protocols is a list such as
 * "http,https". ca_file may be NULL. Gives NULL if memory ran out, which libcurl's calls and
 * weir_http_perform() take. Free it with easy_cleanup(). */
CURL *weir_http_open(const char *url, const char *protocols, const char *ca_file,
                     int64_t timeout_ms);

/* Makes the transfer, and gives the server's last status or 0. An HTTP error is no failure here.
 * The error's text has no part of the URL but the host, since the rest may be secret. */
int weir_http_perform(CURL *curl, long *status, struct weir_error *error);

/* SPDX-License-Identifier: GPL-2.0-only */
/* What all uses of libcurl share. This folder is not linked into weir.so. */
#pragma once

#include "core/util.h"

#include <curl/curl.h>

/* A handle for one URL, to which the caller adds its own options. protocols is a list such as
 * "http,https". ca_file may be NULL. Gives NULL if memory ran out, which libcurl's calls and
 * weir_http_perform() take. Free it with curl_easy_cleanup(). */
CURL *weir_http_open(const char *url, const char *protocols, const char *ca_file,
                     int64_t timeout_ms);

/* Makes the transfer, and gives the server's last status or 0. An HTTP error is no failure here.
 * The error's text has no part of the URL but the host, since the rest may be secret. */
int weir_http_perform(CURL *curl, long *status, struct weir_error *error);
